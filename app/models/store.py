"""Finding models, and the rows beside them that say whose trials they used."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, select

from app.domains.store import Domain
from app.errors import ConflictError, NotFoundError, OutdatedError, ProblemError
from app.events.store import record_event
from app.jobs.bases import ensure_bases
from app.jobs.store import ensure_fits
from app.storage.columns import Clock
from app.storage.database import Record
from app.storage.tables.cohort import domains, participants, trials
from app.storage.tables.models import Role, bases, model_trials, models

MODELS = select(*(column for column in models.c if column.name != "weights"))


def no_model(version: int | None) -> ProblemError:
    if version is None:
        return ConflictError(
            "The domain has no model yet: upload trials, then train one with `subskill train` or POST models."
        )
    return NotFoundError(f"The domain has no model {version}: GET models lists those that it has.")


def find_model(connection: Connection, domain: Domain, version: int | None) -> Record:
    """The current model, unless a version is given."""
    wanted = models.c.version == (version or domain.current_version)
    row = connection.execute(MODELS.where(models.c.domain_id == domain.id, wanted)).first()
    if row is None:
        raise no_model(version)
    return row


def add_model(
    connection: Connection, domain: Domain, weights: bytes, layout_ids: Iterable[int], **described: object
) -> tuple[int, int]:
    """As the next version, which is current if none is. Returns its id and that version."""
    version = domain.last_version + 1
    connection.execute(domains.update().where(domains.c.id == domain.id).values(last_version=version))
    insert = models.insert().values(domain_id=domain.id, version=version, weights=weights, **described)
    model_id = connection.execute(insert.returning(models.c.id)).scalar_one()
    connection.execute(bases.insert(), [{"model_id": model_id, "layout_id": key} for key in layout_ids])
    if domain.current_version is None:
        make_current(connection, domain, version)
    ensure_bases(connection, domain.id)
    return model_id, version


def make_current(connection: Connection, domain: Domain, version: int) -> None:
    if version != domain.current_version:
        connection.execute(domains.update().where(domains.c.id == domain.id).values(current_version=version))
        connection.execute(participants.update().filter_by(domain_id=domain.id).values(changed_at=Clock()))
        ensure_fits(connection, domain.id)
        record_event(connection, "model.activated", domain.id, model=version)


def trials_in_role(connection: Connection, model_id: int, role: Role) -> frozenset[int]:
    return frozenset(
        connection.scalars(select(model_trials.c.trial_id).filter_by(model_id=model_id, role=role))
    )


def record_roles(
    connection: Connection,
    domain_id: int,
    model_id: int,
    roles: Mapping[Role, Iterable[int]],
    owners: Mapping[int, int],
) -> None:
    """`owners` maps every trial that the work read to its participant. If one of those people was erased
    meanwhile, the work is refused: nobody could have told them that this model holds their movement."""
    members = select(participants.c.id).where(participants.c.domain_id == domain_id)
    if not set(owners.values()) <= set(connection.scalars(members)):
        raise OutdatedError("A participant was erased while their trials were in use: start the job again.")
    present = select(trials.c.id, trials.c.participant_id).where(trials.c.participant_id.in_(members))
    owner = {**owners, **dict(connection.execute(present).all())}  # some may have moved
    rows = [
        {"model_id": model_id, "role": role, "trial_id": trial, "participant_id": owner[trial]}
        for role, used in roles.items()
        for trial in (set(used) & owners.keys()) - trials_in_role(connection, model_id, role)
    ]
    if rows:
        connection.execute(model_trials.insert(), rows)
