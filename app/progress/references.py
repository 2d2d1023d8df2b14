"""One trial, and the trials that it is compared with."""

from dataclasses import dataclass

from sqlalchemy import Connection

from app.debrief.others import Peers, pooled
from app.debrief.trials import CONTEXTS, list_own, loader
from app.domains.store import Domain
from app.errors import ConflictError, NotFoundError, OutdatedError
from app.http.caller import Caller
from app.models.library import Library
from app.participants.store import find_participant
from app.progress.schemas import ComparisonQuery
from app.services import Services
from app.storage.database import Record
from app.storage.tables.cohort import contexts, participants, trials
from app.trials.store import TRIALS, find_trial
from assessment.comparison import Comparison, compare
from assessment.debrief.outings import Trials, alike, best_of
from assessment.debrief.selection import DRAWN, People, everyones, experts, no_expert, typical
from assessment.records import TrialRecord


@dataclass(frozen=True)
class Compared:
    comparison: Comparison
    context: str
    against_trial: int | None  # where the reference is one trial that the caller may see
    model: int | None  # whose expert it is


def read_comparison(
    services: Services, domain: str, participant: str, key: int, query: ComparisonQuery, caller: Caller
) -> Compared:
    library, others, version = services.part(Library), None, None
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        trial = _whole(row := find_trial(connection, person, key))
        if (context := connection.execute(CONTEXTS.where(contexts.c.id == row.context_id)).first()) is None:
            raise OutdatedError("The context has just been reset: ask again.")
        if query.against == "expert":
            others = Peers(connection, library, stored, person, caller.personal).at(context, [trial])
        elif query.against_trial:
            people: People = {0: [_whole(_trial(connection, row, query.against_trial, caller))]}
        else:
            people = {0: _one_persons(connection, stored, row, trial, query)}
    if others:
        if not (people := experts(stored.spec, others, trial)):
            raise no_expert(stored.spec, others)
        named = {DRAWN, *(each.id for each in everyones(others.named))}
        version = stored.current_version if all(each.id in named for each in everyones(people)) else None

    load = loader(services.database, [trial, *everyones(people)])
    people = {who: load(theirs) for who, theirs in people.items()}
    reference = everyones(pooled(people) if others and caller.personal else people)
    layout = library.context(context.layout_id, context.revision).layout
    single = reference[0].id if query.against in ("best", "trial") else None
    return Compared(compare(stored.spec, layout, load([trial])[0], reference), row.context, single, version)


def _whole(trial: Record) -> TrialRecord:
    if not trial.restorable:
        raise ConflictError(f"Trial {trial.id} is not whole, so it cannot be compared. {trial.reason}")
    return TrialRecord(trial.id, 0, trial.recorded_at, {}, trial.metrics, trial.conditions)


def _one_persons(
    connection: Connection, domain: Domain, row: Record, trial: TrialRecord, query: ComparisonQuery
) -> Trials:
    spec, whose = domain.spec, row.participant_id
    if query.other:
        _, whose = find_participant(connection, domain.name, query.other)
    listed = list_own(connection, whose, row.context_id, trials.c.id != row.id)
    if query.against != "best" and listed:
        return typical(spec, listed, trial, spec.window)
    if best := best_of(spec, alike(spec, listed, trial) or listed):
        return [best]
    lacking = f" with a {spec.performance.metric}" if listed else ""
    raise ConflictError(
        f"{query.other or row.participant} has no other trial{lacking} in {row.context}: upload one."
    )


def _trial(connection: Connection, beside: Record, key: int, caller: Caller) -> Record:
    """The refusal is the same whether that trial is elsewhere, someone else's or unknown."""
    there = TRIALS.where(trials.c.id == key, trials.c.context_id == beside.context_id)
    if found := connection.execute(there.where(caller.sees_participant(participants.c.name))).first():
        return found
    raise NotFoundError(f"There is no trial {key} in {beside.context}: choose one from there.")
