"""Finds, adds and describes model versions, and records whose trials each one used."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, select

from app.domains.revisions import check_every_trial
from app.domains.store import Domain
from app.errors import ConflictError, NotFoundError, OutdatedError, ProblemError
from app.events.store import record_event
from app.http.caller import Caller
from app.jobs.store import ensure_fit_job
from app.models.schemas import ModelAnswer, References
from app.storage.columns import Clock
from app.storage.database import Record
from app.storage.tables.cohort import contexts, domains, layouts, participants, trials
from app.storage.tables.models import (
    Role,
    all_bases,
    bases,
    model_trials,
    models,
)

MODELS = select(*(column for column in models.c if column.name != "weights"))


def no_model(version: int | None) -> ProblemError:
    if version is None:
        return ConflictError(
            "The domain has no model yet: upload trials, then train one with `subskill train` or POST models."
        )
    return NotFoundError(f"The domain has no model {version}: GET models lists those that it has.")


def find_model(connection: Connection, domain: Domain, version: int | None) -> Record:
    """Return the row of the given version, or of the current one, without its weights."""
    wanted = models.c.version == (version or domain.current_version)
    row = connection.execute(MODELS.where(models.c.domain_id == domain.id, wanted)).first()
    if row is None:
        raise no_model(version)
    return row


def add_model(
    connection: Connection, domain: Domain, weights: bytes, layout_ids: Iterable[int], **described: object
) -> tuple[int, int]:
    """Store a model as the next version, current if none is, and return its id and that version."""
    version = domain.last_version + 1
    connection.execute(domains.update().where(domains.c.id == domain.id).values(last_version=version))
    insert = models.insert().values(domain_id=domain.id, version=version, weights=weights, **described)
    model_id = connection.execute(insert.returning(models.c.id)).scalar_one()
    connection.execute(bases.insert(), [{"model_id": model_id, "layout_id": key} for key in layout_ids])
    if domain.current_version is None:
        make_current(connection, domain, version)
    check_every_trial(connection, domain, model_id)
    return model_id, version


def make_current(connection: Connection, domain: Domain, version: int) -> None:
    if version != domain.current_version:
        connection.execute(domains.update().where(domains.c.id == domain.id).values(current_version=version))
        connection.execute(participants.update().filter_by(domain_id=domain.id).values(changed_at=Clock()))
        ensure_fit_job(connection, domain.id)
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
    """Record what a new model used each trial for. `owners` maps each trial that was read to its participant.

    If one of those people was erased meanwhile, the model is refused, because their erasure could not report
    that it holds their movement.
    """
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


def describe_model(connection: Connection, domain: Domain, model: Record, caller: Caller) -> ModelAnswer:
    def people(role: Role) -> list[str]:
        names = select(participants.c.name).join(model_trials).distinct()
        names = names.where(caller.sees_participant(participants.c.name))
        return sorted(
            connection.scalars(names.where(model_trials.c.model_id == model.id, model_trials.c.role == role))
        )

    with_bases = select(all_bases.c.layout_id).filter_by(model_id=model.id)
    known = select(contexts.c.name).join(layouts).where(layouts.c.id.in_(with_bases))
    return ModelAnswer(
        model=model.version,
        current=model.version == domain.current_version,
        created_at=model.created_at,
        trained_at=model.trained_at,
        imported=model.imported,
        contexts=sorted(connection.scalars(known)),
        references=References(
            experts=people(Role.EXPERT), novices=people(Role.NOVICE), gap=model.reference_gap
        ),
        report=model.report,
        **model.settings,
    )
