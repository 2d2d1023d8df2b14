"""What is learned from it: models, bases and fits."""

from enum import StrEnum

from sqlalchemy import Column, Integer, LargeBinary, Table, Text, UniqueConstraint

from app.storage.columns import Id, Json
from app.storage.tables.base import metadata, owner, required, table

models = table(
    "models",
    owner("domain"),
    required("version", Integer),
    required("revision", Integer, default=0),  # rises when bases are added beside it
    required("settings", Json),
    required("report", Json),
    required("reference_gap", Json),
    required("weights", LargeBinary),
    UniqueConstraint("domain_id", "version"),
)

bases = Table(
    "bases",
    metadata,
    owner("model", primary_key=True),
    Column("layout_id", Id, primary_key=True),
    Column("weights", LargeBinary),  # null where the model's own weights hold them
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
