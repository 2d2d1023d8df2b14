"""What users store: domains, people, contexts, uploads, trials and drill results."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text, UniqueConstraint

from app.storage.columns import Clock, Id, Json, Moment, Prose
from app.storage.tables.base import metadata, owner, required, table


def _changed_at() -> Column[float]:
    """Seconds since 1970 on the database's clock, which every insert and update of the row sets."""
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
    owner("domain"),
    required("name", Text),
    required("revision", Integer, default=0),  # rises with every change that bears on their skill
    _changed_at(),
    UniqueConstraint("domain_id", "name"),
)

contexts = table(
    "contexts",
    owner("domain"),
    required("name", Text),
    required("settings", Json, default={}),
    Column("vehicle", Prose, key="equipment"),
    required("course", Text),  # contexts with the same one have the same settings and equal layouts
    required("course_stated", Boolean, default=False),  # by a caller, as against found
    required("equipment_stated", Boolean, default=False),
    UniqueConstraint("domain_id", "name"),
)

# A layout's id is the assessment's Context.key: a context that is cut again gets a new row.
layouts = table(
    "layouts",
    owner("context", unique=True),
    required("sources", Json),  # the ids of the participants whose uploads shaped it
    required("revision", Integer, default=0),
    required("layout", Json),
    required("stamp", Text),  # random, and new with each change of the layout, which is cached under it
    Column("mapped_length", Double),  # its axis's, if it has an outline by which files can find it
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
    owner("domain", primary_key=True),
    Column("course", Text, primary_key=True),
    required("layout", Json),
)

uploads = table(
    "uploads",
    owner("domain"),
    owner("participant", index=True),
    owner("context"),
    required("identity", Text),  # of the measurements; a JSON trial's units and conditions are not part of it
    required("digest", Text),  # of the bytes
    required("options", Json),
    required("format", Text),
    required("size", Id),
    required("recorded_at", Moment),
    required("removed", Json, default=[]),  # [start, end] in seconds, of trials that must not come back
    Column("label", Prose),
    required("conditions", Json, default={}),  # a caller's, attached to each trial that is taken from it
    Column("rank", Text),  # its place among the evidence for a layout, if it is any
    Column("sketch", LargeBinary),  # kept if reading the file happened to make it
    Column("channels", Json),  # those that the file itself records
    UniqueConstraint("domain_id", "identity"),
    Index(None, "context_id", "rank"),
)

files = table("files", owner("upload", nullable=True, unique=True))  # null while it is written ahead

parts = Table(
    "parts",
    metadata,
    owner("file", primary_key=True),
    Column("start", Id, primary_key=True),  # in bytes
    required("content", LargeBinary),  # together, the upload as gzip
)

trials = table(
    "trials",
    owner("upload", index=True),
    owner("participant"),
    owner("context"),
    required("recorded_at", Moment),
    required("start", Double),  # seconds into the upload
    required("duration", Double),
    required("signature", Double),
    required("counts", Boolean),
    required("restorable", Boolean),
    Column("skipped", Prose),  # the reader's verdict
    Column("excluded", Boolean),  # a caller's, which overrules it
    required("channels", Json),
    required("metrics", Json),
    required("tags", Json),
    _changed_at(),
    required("conditions", Json, default={}),
    required("attached", Json, default={}),  # a caller's part of the metrics, conditions and date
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
    owner("upload", primary_key=True),
    owner("trial", primary_key=True, index=True),
    required("start", Double),
    required("duration", Double),
)

drills = table(
    "drills",
    owner("participant", index=True),
    required("measured_at", Moment),
    required("results", Json),
)
