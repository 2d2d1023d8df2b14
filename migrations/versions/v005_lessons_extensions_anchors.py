"""Upgrades a database from release 0.2.0 to 0.3.0.

- What a model learns after training moves to rows of its own, and one `fit` job serves a whole domain. What
  earlier releases learned stays in `bases`, with the trials that it covers, so no stored answer changes.
- Lessons, and the ledgers of what personal keys have been shown, get their tables.
- Segments are anchored to their course, and the votes on layouts are dropped.
- Webhooks can be disabled, paused and rotated.
- Release 0.1.0 kept no fingerprints or survey ranks, and did not record which of a file's trials were copies
  of stored ones. They are worked out here, once, so that no request has to allow for their absence.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

from app.storage.arrays import unpack_channels
from app.storage.tables import Json, Moment
from app.trials.cutting import KeptFile, cut_file, fingerprint, survey_rank
from app.trials.store import read_file
from sports import InputError
from sports.catalogue import onto_preset, sport_of
from sports.layout import ContextSettings, Layout
from sports.spec import DomainSpec
from sports.trial import ReadOptions

revision = "005"
down_revision = "004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)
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
    _add_webhook_states()
    _withdraw_removed_participants(connection)
    _repair_vehicle_names(connection)
    _create_extensions()
    _describe_models()
    _hand_over_pending_work()
    op.execute("UPDATE fits SET skill = NULL")  # the service renders them again from the stored fits
    _create_lessons_and_ledgers()
    _anchor_segments(connection)
    _mark_corrected_dates(connection)
    _complete_uploads(connection)
    _replace_votes()


def _create(name: str, *columns: Any) -> None:
    op.create_table(
        name,
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        *columns,
        sa.PrimaryKeyConstraint("id", name=f"pk_{name}"),
        sqlite_autoincrement=True,
    )


def _owner(table: str, name: str) -> sa.Column[int]:
    key = sa.ForeignKey(f"{name}s.id", name=f"fk_{table}_{name}_id", ondelete="CASCADE")
    return sa.Column(f"{name}_id", ID, key, nullable=False)


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns))


def _add_webhook_states() -> None:
    op.add_column("webhooks", sa.Column("old_secrets", sa.JSON()))
    op.add_column("webhooks", sa.Column("disabled_at", TIME))
    op.add_column("webhooks", sa.Column("paused_until", sa.Double()))
    op.add_column("deliveries", sa.Column("resent_after", sa.Integer()))


def _repair_vehicle_names(connection: sa.Connection) -> None:
    """Decode as UTF-8 the iRacing vehicle names that release 0.2.0 read as Latin-1.

    Otherwise a context's next file would seem to name another vehicle.
    """
    contexts = sa.table("contexts", sa.column("id"), sa.column("vehicle"))
    for key, vehicle in connection.execute(sa.select(contexts).where(contexts.c.vehicle.is_not(None))).all():
        with suppress(UnicodeError):
            repaired = vehicle.encode("latin-1").decode("utf-8")
            connection.execute(contexts.update().where(contexts.c.id == key).values(vehicle=repaired))


def _withdraw_removed_participants(connection: sa.Connection) -> None:
    """Take removed participants' names off API keys, and revoke any key that then covers nobody.

    Release 0.2.0 left the name on keys when it removed a participant who had no data. The event of that
    removal shows which keys were made before it.
    """
    tables = sa.MetaData()
    keys, events, domains = (
        sa.Table(name, tables, autoload_with=connection) for name in ("keys", "events", "domains")
    )
    removals = (
        sa.select(domains.c.name, events.c.erased, sa.func.max(events.c.created_at))
        .join_from(events, domains)
        .where(events.c.erased.is_not(None))
        .group_by(domains.c.name, events.c.erased)
    )
    removed_at = {(domain, name): moment for domain, name, moment in connection.execute(removals)}
    for key in connection.execute(sa.select(keys)).all():
        if not (key.participants and key.domains):
            continue
        moments = [removed_at.get((key.domains[0], name), key.created_at) for name in key.participants]
        left = [name for name, at in zip(key.participants, moments, strict=True) if at <= key.created_at]
        if left != key.participants:
            revoked_at = key.revoked_at or (None if left else datetime.now(UTC))
            values = {"participants": left, "name": "(erased)", "revoked_at": revoked_at}
            connection.execute(keys.update().where(keys.c.id == key.id), values)


def _create_extensions() -> None:
    _create(
        "extensions",
        _owner("extensions", "model"),
        _owner("extensions", "layout"),
        sa.Column("kind", sa.Integer(), nullable=False),
        sa.Column("moment", TIME, nullable=False),
        sa.Column("reads_until", TIME, nullable=False),
        sa.Column("outdated", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("weights", sa.LargeBinary()),
        sa.UniqueConstraint(
            "model_id", "kind", "moment", "layout_id", name="uq_extensions_model_id_kind_moment_layout_id"
        ),
    )
    op.create_table(
        "extension_inputs",
        _owner("extension_inputs", "extension"),
        _owner("extension_inputs", "participant"),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("extension_id", "participant_id", name="pk_extension_inputs"),
    )
    _create(
        "changes",
        _owner("changes", "model"),
        _owner("changes", "participant"),
        sa.Column("since", TIME, nullable=False),
    )
    _index("extensions", "layout_id")
    _index("extension_inputs", "participant_id")
    _index("changes", "model_id")
    _index("changes", "participant_id")
    _index("trials", "context_id", "recorded_at")


def _describe_models() -> None:
    op.add_column("models", sa.Column("trained_at", TIME))
    op.add_column("models", sa.Column("imported", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("models", sa.Column("last_absorbed_trial", ID))
    op.execute(
        "UPDATE models SET last_absorbed_trial = (SELECT max(id) FROM trials), imported = NOT EXISTS "
        "(SELECT 1 FROM model_trials WHERE model_id = models.id AND role = 'trained')"
    )
    op.execute("UPDATE models SET trained_at = created_at WHERE NOT imported")


def _hand_over_pending_work() -> None:
    """Delete unfinished `fit` and `bases` jobs, and drop the columns that jobs no longer have.

    Contexts for which a model still lacks bases are recorded in `changes`, so that the service queues a job
    for them when it starts.
    """
    op.execute("DELETE FROM jobs WHERE kind IN ('fit', 'bases') AND state IN ('queued', 'running')")
    op.drop_index("ix_jobs_participant_id")
    op.drop_index("ix_jobs_state_queue_priority_id")
    with op.batch_alter_table("jobs", table_kwargs={"sqlite_autoincrement": True}) as jobs:
        jobs.drop_column("participant_id")
        jobs.drop_column("priority")
    _index("jobs", "state", "queue", "id")
    lacking_bases = sa.text(
        "INSERT INTO changes (created_at, model_id, participant_id, since) "
        "SELECT DISTINCT models.created_at, models.id, trials.participant_id, :since FROM models "
        "JOIN contexts ON contexts.domain_id = models.domain_id "
        "JOIN layouts ON layouts.context_id = contexts.id JOIN trials ON trials.context_id = contexts.id "
        "WHERE NOT EXISTS (SELECT 1 FROM bases WHERE model_id = models.id AND layout_id = layouts.id)"
    )
    op.execute(lacking_bases.bindparams(sa.bindparam("since", datetime(1000, 1, 1, tzinfo=UTC), TIME)))


def _create_lessons_and_ledgers() -> None:
    op.add_column("contexts", sa.Column("line_moved", sa.Boolean()))
    op.add_column("contexts", sa.Column("displaced_segments", sa.Text()))
    _create(
        "lessons",
        _owner("lessons", "context"),
        _owner("lessons", "participant"),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("given_at", TIME, nullable=False),
        sa.Column("coach", sa.Text()),
        sa.Column("items", sa.JSON(), nullable=False),
        sa.Column("anchor", sa.Text()),
    )
    _create(
        "expert_pools",
        _owner("expert_pools", "context"),
        sa.Column("conditions", sa.JSON(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("newest_trial", ID, nullable=False),
    )
    op.create_table(
        "pooled_trials",
        _owner("pooled_trials", "trial"),
        _owner("pooled_trials", "expert_pool"),
        sa.Column("participant_id", ID, nullable=False),
        sa.Column("metrics", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("trial_id", name="pk_pooled_trials"),
    )
    _create(
        "shown_bases",
        _owner("shown_bases", "context"),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("contributions", sa.JSON(), nullable=False),
    )
    for name in ("lessons", "expert_pools", "shown_bases"):
        _index(name, "context_id")
    _index("lessons", "participant_id", "context_id", "given_at")
    _index("pooled_trials", "expert_pool_id")


def _anchor_segments(connection: sa.Connection) -> None:
    op.create_table(
        "anchors",
        _owner("anchors", "domain"),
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
    """Flag a trial's date as corrected by a user if it differs from the date that its file implies.

    No later upload then overwrites that date. Trials of an undated file are not flagged, because the service
    itself dated them, to follow the person's latest trial.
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


def _complete_uploads(connection: sa.Connection) -> None:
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
    """Add a row to `copies` for each trial of an upload that release 0.1.0 dropped as a duplicate.

    The file is cut again, and the trials within its `removed` time spans are compared with stored ones.
    Returns the spans for which a stored duplicate was found.
    """
    query = sa.select(contexts.c.settings, layouts.c.layout).where(layouts.c.context_id == contexts.c.id)
    settings, layout = connection.execute(query.where(contexts.c.id == upload.context_id)).one()
    file = KeptFile(read_file(connection, upload.id), ReadOptions(**upload.options))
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


def _replace_votes() -> None:
    op.execute("DELETE FROM jobs WHERE kind = 'settle' AND state IN ('queued', 'running')")
    op.drop_table("votes")
    options = {"sqlite_autoincrement": True}
    with op.batch_alter_table("layouts", table_kwargs=options) as table:
        table.drop_column("checked")
        table.drop_column("pinned")
        table.add_column(sa.Column("refused_rank", sa.Text()))
        table.add_column(sa.Column("refused_sketch", sa.LargeBinary()))
    with op.batch_alter_table("uploads", table_kwargs=options) as table:
        table.drop_column("unlinked")
        table.add_column(sa.Column("channels", sa.JSON()))
