"""Defines every database table, with column types that behave alike on PostgreSQL and SQLite.

The tables follow the data flow: what users upload, what models learn from it, what participants were told,
and then what runs the service. Large values come last in a row, so that SQLite can read the rest without
them.
"""

from datetime import UTC, datetime
from enum import IntEnum, StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    select,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

Id = BigInteger().with_variant(Integer, "sqlite")  # SQLite autoincrements only INTEGER columns
Json = JSON(none_as_null=True)  # not JSONB, which would reorder a spec's subskills


def now() -> datetime:
    return datetime.now(UTC)


class Moment(TypeDecorator[datetime]):
    """A timestamp column that is converted to UTC, because SQLite drops an offset without applying it."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class NulFreeText(TypeDecorator[str]):
    """A text column that strips NUL characters, which text from a file may hold and PostgreSQL refuses."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "")


class Clock(FunctionElement[float]):
    """The database's current time in Unix seconds. Leases use it, since workers' own clocks may differ."""

    type = Double()
    inherit_cache = True


@compiles(Clock, "postgresql")
def _postgres_clock(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


@compiles(Clock, "sqlite")
def _sqlite_clock(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


class JsonContains(FunctionElement[bool]):
    """The SQL condition that a JSON array (the first argument) contains a string (the second)."""

    type = Boolean()
    inherit_cache = True


@compiles(JsonContains, "postgresql")
def _postgres_lists(element: JsonContains, compiler: SQLCompiler, **options: Any) -> str:
    array, item = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({item} IN (SELECT json_array_elements_text({array})))"


@compiles(JsonContains, "sqlite")
def _sqlite_lists(element: JsonContains, compiler: SQLCompiler, **options: Any) -> str:
    array, item = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({item} IN (SELECT value FROM json_each({array})))"


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)


def table(name: str, *columns: Any) -> Table:
    """Define a table with an id and a creation time.

    Its ids are never reused, so that a cache or an old job cannot mistake a new row for a deleted one.
    """
    return Table(
        name,
        metadata,
        Column("id", Id, primary_key=True),
        Column("created_at", Moment, nullable=False, default=now),
        *columns,
        sqlite_autoincrement=True,
    )


def required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def parent_key(name: str, *, nullable: bool = False, **options: Any) -> Column[int]:
    """Return a foreign key to the named parent table, such that deleting the parent row deletes this row."""
    return Column(
        f"{name}_id", Id, ForeignKey(f"{name}s.id", ondelete="CASCADE"), nullable=nullable, **options
    )


def _changed_at() -> Column[float]:
    """Return a column that every insert and update sets to the database's time, in Unix seconds."""
    return required("changed_at", Double, default=Clock(), onupdate=Clock())


domains = table(
    "domains",
    required("name", Text, unique=True),
    required("spec", Json),
    required("last_version", Integer, default=0),
    Column("current_version", Integer),
)

participants = table(
    "participants",
    parent_key("domain"),
    required("name", Text),
    required("revision", Integer, default=0),  # rises with every change that affects their skill
    _changed_at(),
    UniqueConstraint("domain_id", "name"),
)

contexts = table(
    "contexts",
    parent_key("domain"),
    required("name", Text),
    required("settings", Json, default={}),
    Column("vehicle", NulFreeText, key="equipment"),
    required("course", Text),  # contexts with the same one have the same settings and equal layouts
    required("course_stated", Boolean, default=False),  # set by a caller, not detected
    Column("line_moved", Boolean),  # true once distances on its axis have come to mean other places
    Column("displaced_segments", Text),  # its own anchor as JSON, while it is on a course that has another
    required("equipment_stated", Boolean, default=False),
    UniqueConstraint("domain_id", "name"),
)

# A layout's id is the assessment's Context.key: a context that is cut again gets a new row.
layouts = table(
    "layouts",
    parent_key("context", unique=True),
    required("sources", Json),  # the ids of the participants whose uploads shaped it
    required("revision", Integer, default=0),
    required("layout", Json),
    required("stamp", Text),  # random, and new with each change of the layout, which is cached under it
    Column("mapped_length", Double),  # axis length, if files can be matched to its outline
    Column("origin", Id),  # the id of the row that it was copied from, for another context on the course
    required("surveyed", Json, default=[]),  # the ranks of the uploads that it was made from
    required("disowned", Boolean, default=False),  # someone who shaped it has been erased
    Column("refused_rank", Text),  # of the last file that it refused while its course had few files
    Column("refused_sketch", LargeBinary),
)

# The segments that a user saved for a course, on a rounded copy of the layout that they were saved against.
anchors = Table(
    "anchors",
    metadata,
    parent_key("domain", primary_key=True),
    Column("course", Text, primary_key=True),
    required("layout", Json),
)

uploads = table(
    "uploads",
    parent_key("domain"),
    parent_key("participant", index=True),
    parent_key("context"),
    required("identity", Text),  # a hash of the measurements, without JSON's units and conditions
    required("digest", Text),  # a hash of the bytes
    required("options", Json),
    required("format", Text),
    required("size", Id),
    required("recorded_at", Moment),
    required("removed", Json, default=[]),  # [start, end] in seconds, of trials that must not come back
    Column("label", NulFreeText),
    required("conditions", Json, default={}),  # set by a caller, and attached to each of its trials
    Column("rank", Text),  # its priority as input to a survey; null if it is unsuitable
    Column("sketch", LargeBinary),  # kept if reading the file happened to make it
    Column("channels", Json),  # those that the file itself records
    UniqueConstraint("domain_id", "identity"),
    Index(None, "context_id", "rank"),
)

files = table("files", parent_key("upload", nullable=True, unique=True))  # null until its upload is stored

parts = Table(
    "parts",
    metadata,
    parent_key("file", primary_key=True),
    Column("start", Id, primary_key=True),  # in bytes
    required("content", LargeBinary),  # together, the upload as gzip or as packed text
)

trials = table(
    "trials",
    parent_key("upload", index=True),
    parent_key("participant"),
    parent_key("context"),
    required("recorded_at", Moment),
    required("start", Double),  # seconds into the upload
    required("duration", Double),
    required("signature", Double),
    required("counts", Boolean),
    required("restorable", Boolean),
    Column("skipped", NulFreeText),  # why validation skipped it
    Column("excluded", Boolean),  # a caller's choice, which overrides validation
    required("channels", Json),
    required("metrics", Json),
    required("tags", Json),
    _changed_at(),
    required("conditions", Json, default={}),
    required("attached", Json, default={}),  # the metrics, conditions and date that a caller set
    Column("fingerprint", LargeBinary),  # empty unless the trial is whole
    required("aligned", LargeBinary),
    required("samples", LargeBinary),
    Index(None, "participant_id", "recorded_at", "id"),
    Index(None, "context_id", "signature"),
    Index("ix_trials_likeness", "participant_id", "context_id", "signature", "fingerprint", "id"),
)

# Where an upload holds a trial that was taken from another.
copies = Table(
    "copies",
    metadata,
    parent_key("upload", primary_key=True),
    parent_key("trial", primary_key=True, index=True),
    required("start", Double),
    required("duration", Double),
)

drills = table(
    "drills",
    parent_key("participant", index=True),
    required("measured_at", Moment),
    required("results", Json),
)


models = table(
    "models",
    parent_key("domain"),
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
    parent_key("model", primary_key=True),
    Column("layout_id", Id, primary_key=True),
    Column("weights", LargeBinary),  # what releases up to 0.2.0 learned after training; otherwise null
)


class Kind(IntEnum):
    """The kind of a row in `extensions`: a day effect, or the bases of a context added after training.

    An extension depends only on extensions of lower kinds, and on earlier ones of its own kind.
    """

    TRAINED_CONTEXT_DAY = 0
    BASES = 1
    ADDED_CONTEXT_DAY = 2


# What a model has learned since training: a day effect, or one stage of the bases for an added context.
extensions = table(
    "extensions",
    parent_key("model"),
    parent_key("layout", index=True),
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
    parent_key("extension", primary_key=True),
    parent_key("participant", primary_key=True, index=True),
    required("revision", Integer),  # the participant's, when their trials were read
)

# Changes to participants' trials and drill results that a model's extensions have yet to be checked against.
# An upload only ever inserts here, so that uploads for different people do not wait for each other.
changes = table(
    "changes",
    parent_key("model", index=True),
    parent_key("participant", index=True),
    required("since", Moment),  # nothing that is dated earlier has changed
)


class Role(StrEnum):
    """How a model used a trial: in training, for a basis, or as part of its cohort, expert or novice."""

    TRAINED = "trained"
    BASIS = "basis"
    COHORT = "cohort"
    EXPERT = "expert"
    NOVICE = "novice"


# These rows outlive a deleted trial, because the model still holds what it learned from it.
model_trials = Table(
    "model_trials",
    metadata,
    parent_key("model", primary_key=True),
    Column("role", Text, primary_key=True),
    Column("trial_id", Id, primary_key=True),
    parent_key("participant", index=True),
)

fits = Table(
    "fits",
    metadata,
    parent_key("participant", primary_key=True),
    parent_key("model", primary_key=True),
    required("revision", Integer),  # the participant's revision that it was computed from
    Column("skill", LargeBinary),  # the rendered answer; null with `fit` if there was nothing to fit
    Column("fit", LargeBinary),
)


class Source(StrEnum):
    """Where the advice in a row of `lessons` came from: a coach, a debrief or a brief.

    When several rows could be followed up, the next debrief prefers a coach's lesson, and otherwise the
    latest row. Among rows of the same date, it prefers their sources in this order.
    """

    LESSON = "lesson"  # a coach recorded it
    DEBRIEF = "debrief"  # the focus of the default debrief, as it was last served for an outing
    BRIEF = "brief"  # the cue that the brief last gave in an outing
    VARIANT = "variant"  # the focus of a debrief with another reference, conditions or model


lessons = table(
    "lessons",
    parent_key("participant"),
    parent_key("context", index=True),
    required("source", Text),
    required("given_at", Moment),  # for a debrief, when the last trial of its outing was recorded
    Column("coach", NulFreeText),
    required("items", Json),
    Column("anchor", Text),  # while its items have no place, their layout as JSON, rounded as in `anchors`
    Index(None, "participant_id", "context_id", "given_at"),
)

# A fixed set of several people's trials, whose mean is the expert for keys that may not see those people.
expert_pools = table(
    "expert_pools",
    parent_key("context", index=True),
    required("conditions", Json),  # the named ones, which all its trials share
    required("size", Integer),  # in trials
    required("newest_trial", Id),  # the highest id among the trials that it was chosen from
)

# The primary key lets a trial be in one pool only, ever, so that no two pools can be subtracted.
pooled_trials = Table(
    "pooled_trials",
    metadata,
    parent_key("trial", primary_key=True),
    parent_key("expert_pool", index=True),
    Column("participant_id", Id, nullable=False),  # these two are as they were when the pool was made
    required("metrics", Json),
)

# Each state of a context's bases whose traces a key for some participants has been shown.
shown_bases = table(
    "shown_bases",
    parent_key("context", index=True),
    required("state", Text),
    required("contributions", Json),  # by participant id, a checksum of the ids of their trials in it
)


keys = table(
    "keys",
    required("name", Text),
    required("digest", Text, unique=True),
    required("scope", Text),
    Column("domains", Json),  # null: all of them
    Column("revoked_at", Moment),
    Column("participants", Json),  # by name, since a key may come before their first upload; null: everyone
    Column("expires_at", Moment),
)

jobs = table(
    "jobs",
    parent_key("domain"),
    required("kind", Text),
    required("queue", Text),
    required("requested", Boolean, default=False),  # by a caller, not by the service itself
    required("params", Json, default={}),
    required("state", Text, default="queued"),
    required("progress", Double, default=0.0),
    required("attempt", Integer, default=0),
    required("failures", Integer, default=0),
    Column("worker", Text),
    Column("lease_until", Double),
    Column("request_id", Text),
    Column("started_at", Moment),
    Column("ended_at", Moment, index=True),
    Column("error", NulFreeText),
    Column("result", Json),
    Index(None, "state", "queue", "id"),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    required("queue", Text),
    required("seen_at", Double),
)

events = table(
    "events",
    parent_key("domain"),
    parent_key("participant", nullable=True, index=True),
    Column("position", Id, index=True),  # the id that clients see; given after the event has committed
    required("type", Text),
    Column("erased", Text),  # the participant's name, in the notice of their erasure
    required("data", Json),
)

counters = Table("counters", metadata, Column("name", Text, primary_key=True), required("value", Id))

webhooks = table(
    "webhooks",
    required("url", Text),
    Column("types", Json),  # null: all of them
    Column("domains", Json),
    required("secret", Text),
    Column("old_secrets", Json),  # rotated secrets, each with the Unix time until which it still signs
    Column("disabled_at", Moment),
    Column("paused_until", Double),  # on the database's clock, as the receiver asked with Retry-After
)

deliveries = table(
    "deliveries",
    parent_key("webhook"),
    parent_key("event", index=True),
    required("state", Text, default="pending"),
    Column("due", Double),  # on the database's clock; null once it has ended
    required("attempts", Json, default=[]),
    Column("resent_after", Integer),  # how many attempts had been made when it was last resent
    Index(None, "webhook_id", "due"),
)
