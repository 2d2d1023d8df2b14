"""The trials that one trial is compared with."""

from dataclasses import dataclass

from sqlalchemy import Connection

from app.debrief.trials import Loaded, list_others, list_own, pooled
from app.domains.store import Domain
from app.errors import ConflictError, NotFoundError
from app.http.caller import Caller
from app.participants.store import find_participant
from app.progress.schemas import ComparisonQuery
from app.storage.database import Record
from app.storage.tables.cohort import participants, trials
from app.trials.store import TRIALS
from assessment.debrief.outings import Trials, alike, best_of
from assessment.debrief.selection import everyones, experts, no_expert, typical
from assessment.records import TrialRecord


@dataclass(frozen=True)
class Reference:
    trials: Trials
    trial_id: int | None = None  # where it is one trial that the caller may see
    model: int | None = None  # whose experts they are


def whole(connection: Connection, trial: Record) -> TrialRecord:
    if not trial.restorable:
        raise ConflictError(f"Trial {trial.id} is not whole, so it cannot be compared. {trial.reason}")
    listed = [TrialRecord(trial.id, 0, trial.recorded_at, {}, trial.metrics, trial.conditions)]
    return Loaded(connection, listed)(listed)[0]


def find_reference(
    connection: Connection,
    domain: Domain,
    row: Record,
    trial: TrialRecord,
    query: ComparisonQuery,
    caller: Caller,
) -> Reference:
    spec, person = domain.spec, row.participant_id
    if query.against_trial:
        return Reference(
            [whole(connection, _trial(connection, row, query.against_trial, caller))], query.against_trial
        )
    if query.against == "expert":
        others = list_others(connection, domain, person, row.context_id, caller.personal)
        if not (people := experts(spec, others, trial)):
            raise no_expert(spec, others)
        load = Loaded(connection, everyones(people))
        people = {who: load(theirs) for who, theirs in people.items()}
        named = {each.id for each in everyones(others.named)} >= {each.id for each in everyones(people)}
        return Reference(
            everyones(pooled(people) if caller.personal else people),
            model=domain.current_version if named else None,
        )
    whose = find_participant(connection, domain.name, query.other)[1] if query.other else person
    listed = list_own(connection, whose, row.context_id, trials.c.id != row.id)
    if query.against == "best":
        chosen = [best] if (best := best_of(spec, alike(spec, listed, trial) or listed)) else []
    else:
        chosen = typical(spec, listed, trial, spec.window)
    if not chosen:
        lacking = f" with a {spec.performance.metric}" if listed else ""
        raise ConflictError(
            f"{query.other or row.participant} has no other trial{lacking} in {row.context}: upload one."
        )
    return Reference(Loaded(connection, chosen)(chosen), chosen[0].id if query.against == "best" else None)


def _trial(connection: Connection, beside: Record, key: int, caller: Caller) -> Record:
    """The refusal is the same whether that trial is elsewhere, someone else's or unknown."""
    which = (
        trials.c.id == key,
        trials.c.context_id == beside.context_id,
        caller.sees_participant(participants.c.name),
    )
    if found := connection.execute(TRIALS.where(*which)).first():
        return found
    raise NotFoundError(f"There is no trial {key} in {beside.context}: choose one from there.")
