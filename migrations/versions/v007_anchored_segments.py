"""Anchors segments to their course, drops the votes on layouts, and completes what 0.1.0 stored.

0.1.0 kept no fingerprints or survey ranks, and did not record which of a file's trials were copies of stored
ones. They are worked out here, once, so that no request has to allow for their absence.
"""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

from app.storage.arrays import unpack_channels
from app.storage.tables import Json, Moment
from app.trials.cutting import KeptFile, cut_file, fingerprint, survey_rank
from sports.catalogue import onto_preset, sport_of
from sports.errors import InputError
from sports.layout import ContextSettings, Layout
from sports.spec import DomainSpec
from sports.trial import ReadOptions

revision = "007"
down_revision = "008"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
SAME_SIGNATURE = 0.005


def _table(name: str, plain: str, json: str = "", moments: str = "") -> sa.TableClause:
    kinds: tuple[tuple[str, Any], ...] = ((plain, None), (json, Json), (moments, Moment))
    return sa.table(name, *(sa.column(column, kind) for names, kind in kinds for column in names.split()))


domains = _table("domains", "id", "spec")
contexts = _table("contexts", "id domain_id course", "settings")
layouts = _table("layouts", "id context_id", "layout")
anchors = _table("anchors", "domain_id course", "layout")
uploads = _table(
    "uploads",
    "id domain_id participant_id context_id identity rank sketch",
    "options removed unlinked",
    "created_at recorded_at",
)
trials = _table(
    "trials",
    "id upload_id participant_id context_id start signature restorable fingerprint aligned samples",
    "channels attached",
    "recorded_at",
)
copies = _table("copies", "upload_id trial_id start duration")


def upgrade() -> None:
    connection = op.get_bind()
    op.execute("DELETE FROM jobs WHERE kind = 'settle' AND state IN ('queued', 'running')")
    op.drop_table("votes")
    _anchor_segments(connection)
    _mark_corrected_dates(connection)
    for domain_id, stored in connection.execute(sa.select(domains)).all():
        incomplete = sa.select(uploads).where(
            uploads.c.domain_id == domain_id,
            sa.exists().where(trials.c.upload_id == uploads.c.id, trials.c.fingerprint.is_(None))
            | (uploads.c.rank.is_(None) & uploads.c.sketch.is_(None))
            | uploads.c.unlinked.is_not(None),
        )
        if rows := connection.execute(incomplete).all():
            spec = DomainSpec.model_validate(
                onto_preset(stored["preset"], stored) if stored["preset"] else stored
            )
            for upload in rows:
                _complete_upload(connection, spec, upload)
    options = {"sqlite_autoincrement": True}
    with op.batch_alter_table("layouts", table_kwargs=options) as table:
        table.drop_column("checked")
        table.drop_column("pinned")
        table.add_column(sa.Column("refused_rank", sa.Text()))
        table.add_column(sa.Column("refused_sketch", sa.LargeBinary()))
    with op.batch_alter_table("uploads", table_kwargs=options) as table:
        table.drop_column("unlinked")
        table.add_column(sa.Column("channels", sa.JSON()))


def _anchor_segments(connection: sa.Connection) -> None:
    domain = sa.ForeignKey("domains.id", name="fk_anchors_domain_id", ondelete="CASCADE")
    op.create_table(
        "anchors",
        sa.Column("domain_id", ID, domain, nullable=False),
        sa.Column("course", sa.Text(), nullable=False),
        sa.Column("layout", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("domain_id", "course", name="pk_anchors"),
    )
    query = sa.select(contexts.c.domain_id, contexts.c.course, layouts.c.layout)
    rows = connection.execute(query.where(layouts.c.context_id == contexts.c.id))
    for (domain_id, course), stored in {(row.domain_id, row.course): row.layout for row in rows}.items():
        if (layout := Layout.model_validate(stored)).fixed_segments:
            anchor = layout.as_anchor().model_dump()
            connection.execute(anchors.insert().values(domain_id=domain_id, course=course, layout=anchor))


def _mark_corrected_dates(connection: sa.Connection) -> None:
    """Mark the trials whose date is not the one that their file gives them, so that no upload overwrites it.

    The exception is an undated file, whose trials were dated to follow the person's latest.
    """
    file_dates = uploads.c.recorded_at.label("file_start"), uploads.c.created_at
    query = sa.select(*trials.c["id", "start", "recorded_at", "attached"], *file_dates)
    for trial in connection.execute(query.where(trials.c.upload_id == uploads.c.id)).all():
        by_file = trial.file_start + timedelta(seconds=trial.start)
        was_put_in_order = trial.created_at - timedelta(days=1) < by_file < trial.recorded_at
        was_put_in_order &= trial.recorded_at < trial.created_at + timedelta(minutes=1)
        if abs(trial.recorded_at - by_file) > timedelta(seconds=1) and not was_put_in_order:
            attached = trial.attached | {"date": {"corrected": True}}
            connection.execute(trials.update().where(trials.c.id == trial.id).values(attached=attached))


def _complete_upload(connection: sa.Connection, spec: DomainSpec, upload: sa.Row[Any]) -> None:
    own = sa.select(*trials.c["id", "restorable", "channels", "fingerprint", "samples"])
    rows = connection.execute(own.where(trials.c.upload_id == upload.id)).all()
    for trial in rows:
        if trial.fingerprint is None:
            value = fingerprint(spec, unpack_channels(trial.samples)) if trial.restorable else b""
            connection.execute(trials.update().where(trials.c.id == trial.id).values(fingerprint=value))
    row = uploads.update().where(uploads.c.id == upload.id)
    if upload.rank is None and upload.sketch is None and rows and spec.preset != "baseball":
        connection.execute(row.values(rank=survey_rank(rows[0].channels, spec, upload.identity)))
    if upload.unlinked is not None:
        # A likely copy whose trial is gone was lost with its first file. Sending the file again restores it.
        returning = _link_copies(connection, spec, upload) + upload.unlinked
        connection.execute(row.values(removed=[span for span in upload.removed if span not in returning]))


def _link_copies(connection: sa.Connection, spec: DomainSpec, upload: sa.Row[Any]) -> list[list[float]]:
    """Link the spans that 0.1.0 left out of a file to the stored trials that they repeat. Returns those."""
    query = sa.select(contexts.c.settings, layouts.c.layout).where(layouts.c.context_id == contexts.c.id)
    settings, layout = connection.execute(query.where(contexts.c.id == upload.context_id)).one()
    parts = "SELECT content FROM parts JOIN files ON files.id = file_id WHERE upload_id = :id ORDER BY start"
    content = b"".join(connection.scalars(sa.text(parts), {"id": upload.id}))
    file = KeptFile(content, ReadOptions(**upload.options))
    try:
        cut = cut_file(file, spec, ContextSettings(**settings), Layout.model_validate(layout))
    except InputError:
        return []
    linked = {}
    for trial in cut.trials:
        span = next(
            (span for span in upload.removed if span[0] <= trial.start + trial.duration / 2 < span[1]), None
        )
        if span is None or not trial.restorable:
            continue
        candidates = sa.select(trials.c.id, trials.c.aligned).where(
            trials.c.participant_id == upload.participant_id,
            trials.c.context_id == upload.context_id,
            trials.c.upload_id != upload.id,
            trials.c.restorable,
            trials.c.id.not_in(sa.select(copies.c.trial_id).where(copies.c.upload_id == upload.id)),
            sa.func.abs(trials.c.signature - trial.signature) <= SAME_SIGNATURE * abs(trial.signature),
        )
        for trial_id, aligned in connection.execute(candidates).all():
            if sport_of(spec).same(unpack_channels(aligned), unpack_channels(trial.aligned)):
                place = {"start": trial.start, "duration": trial.duration}
                connection.execute(copies.insert().values(upload_id=upload.id, trial_id=trial_id, **place))
                linked[trial_id] = span
                break
    return list(linked.values())
