"""The tables of what is learned from trials: models, their extensions, and each participant's fit."""

from enum import IntEnum, StrEnum

from sqlalchemy import Boolean, Column, Index, Integer, LargeBinary, Table, Text, UniqueConstraint, select

from app.storage.columns import Id, Json, Moment
from app.storage.tables.base import metadata, owner, required, table
from app.storage.tables.cohort import trials

models = table(
    "models",
    owner("domain"),
    required("version", Integer),
    required("revision", Integer, default=0),  # rises whenever its extensions are written
    required("settings", Json),
    required("report", Json),
    required("reference_gap", Json),
    Column("trained_at", Moment),  # null if it was imported from a file that does not say
    required("imported", Boolean, default=False),
    Column("last_absorbed_trial", Id),  # trials up to this id are accounted for in `bases.weights`
    required("weights", LargeBinary),
    UniqueConstraint("domain_id", "version"),
)

# The layouts that a model has bases for without any extension.
bases = Table(
    "bases",
    metadata,
    owner("model", primary_key=True),
    Column("layout_id", Id, primary_key=True),
    Column("weights", LargeBinary),  # what releases up to 0.2.0 learned after training; otherwise null
)


class Kind(IntEnum):
    """What an extension holds. One depends only on lower kinds, and on earlier ones of its own kind."""

    TRAINED_CONTEXT_DAY = 0
    BASES = 1
    ADDED_CONTEXT_DAY = 2


# What a model has learned since training: a day effect, or one stage of the bases for an added context.
extensions = table(
    "extensions",
    owner("model"),
    owner("layout", index=True),
    required("kind", Integer),
    required("moment", Moment),  # the start of the day, or the time of the stage's last trial
    required("reads_until", Moment),  # nothing that is dated later can change it
    required("outdated", Boolean),  # it has yet to be computed, or computed again
    required("revision", Integer, default=0),  # the model's, when the weights last changed
    Column("weights", LargeBinary),  # null where there was nothing to learn, as on an ordinary day
    UniqueConstraint("model_id", "kind", "moment", "layout_id"),
)

Index(None, trials.c.context_id, trials.c.recorded_at)  # finds the trials of one day effect

all_bases = (
    select(bases.c.model_id, bases.c.layout_id)
    .union_all(
        select(extensions.c.model_id, extensions.c.layout_id).where(
            extensions.c.kind == Kind.BASES.value, extensions.c.weights.is_not(None)
        )
    )
    .subquery()
)
"""The layouts that each model has bases for, whether from training or added since."""

extension_inputs = Table(
    "extension_inputs",
    metadata,
    owner("extension", primary_key=True),
    owner("participant", primary_key=True, index=True),
    required("revision", Integer),  # the participant's, when their trials were read
)

# Changes to participants' trials and drill results that a model's extensions have yet to be checked against.
# An upload only ever inserts here, so that uploads for different people do not wait for each other.
changes = table(
    "changes",
    owner("model", index=True),
    owner("participant", index=True),
    required("since", Moment),  # nothing that is dated earlier has changed
)


class Role(StrEnum):
    """What a model used a trial for."""

    TRAINED = "trained"
    BASIS = "basis"
    COHORT = "cohort"
    EXPERT = "expert"
    NOVICE = "novice"


# These rows outlive a deleted trial, because the model still holds what it learned from it.
model_trials = Table(
    "model_trials",
    metadata,
    owner("model", primary_key=True),
    Column("role", Text, primary_key=True),
    Column("trial_id", Id, primary_key=True),
    owner("participant", index=True),
)

fits = Table(
    "fits",
    metadata,
    owner("participant", primary_key=True),
    owner("model", primary_key=True),
    required("revision", Integer),  # the participant's, when it was read
    Column("skill", LargeBinary),  # the rendered answer; null with `fit` if there was nothing to fit
    Column("fit", LargeBinary),
)
