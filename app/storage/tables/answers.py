"""What the service has told people: the advice that they were given, and what it has shown of others."""

from enum import StrEnum

from sqlalchemy import Column, Index, Integer, Table, Text

from app.storage.columns import Id, Json, Moment, Prose
from app.storage.tables.base import metadata, owner, required, table


class Source(StrEnum):
    """Where a row of `lessons` came from. A follow-up prefers them in this order."""

    LESSON = "lesson"  # a coach recorded it
    DEBRIEF = "debrief"  # the focus of the default debrief, as it was last served for an outing
    BRIEF = "brief"  # the cue that the brief last gave in an outing
    VARIANT = "variant"  # the focus of a debrief with another reference, conditions or model


lessons = table(
    "lessons",
    owner("participant"),
    owner("context", index=True),
    required("source", Text),
    required("given_at", Moment),  # for a debrief, when the last trial of its outing was recorded
    Column("coach", Prose),
    required("items", Json),
    Index(None, "participant_id", "context_id", "given_at"),
)

# A fixed set of several people's trials, whose mean is the expert for keys that may not see those people.
expert_pools = table(
    "expert_pools",
    owner("context", index=True),
    required("conditions", Json),  # the named ones, which all its trials share
    required("size", Integer),  # in trials
    required("newest_trial", Id),  # the highest id among the trials that it was chosen from
)

# The primary key lets a trial be in one pool only, ever, so that no two pools can be subtracted.
pooled_trials = Table(
    "pooled_trials",
    metadata,
    owner("trial", primary_key=True),
    owner("expert_pool", index=True),
    Column("participant_id", Id, nullable=False),  # these two are as they were when the pool was made
    required("metrics", Json),
)

# Each state of a context's bases whose traces a key for some participants has been shown.
shown_bases = table(
    "shown_bases",
    owner("context", index=True),
    required("state", Text),
    required("contributions", Json),  # by participant id, a checksum of the ids of their trials in it
)
