"""Reads a participant's skill over time, and compares one of their trials with a reference."""

from sqlalchemy import Connection

from app.disclosure import own_people
from app.domains.store import Domain, find_domain
from app.errors import ConflictError, NotFoundError, OutdatedError
from app.http.caller import Caller
from app.http.responses import render
from app.models.library import Library
from app.models.store import find_model
from app.participants.store import find_participant
from app.progress.schemas import ChangeQuery, ComparisonQuery, HistoryQuery
from app.references.service import CONTEXTS, Loader, Peers, list_own, recorded_by
from app.services import Services
from app.skill.service import Subject, model_of
from app.storage.database import Record
from app.storage.tables.cohort import contexts, participants, trials
from app.trials.records import load_person
from app.trials.store import TRIALS, find_trial
from assessment.comparison import compare
from assessment.records import Person, TrialRecord
from assessment.reference import (
    SyntheticExpert,
    Trials,
    alike,
    best_of,
    everyones,
    experts,
    no_expert,
    outing_numbers,
    typical,
)
from assessment.skill import change, history


def read_history(services: Services, subject: Subject, query: HistoryQuery) -> bytes:
    """Return one rendered page of the participant's skill after each trial."""
    person, last = _person_and_window(services, subject, query.last)
    page, outing = slice(int(query.cursor), int(query.cursor) + query.limit), outing_numbers(person.trials)
    points = history(model_of(services, subject), person, last, page)
    items = [vars(point) | {"outing": outing[point.trial]} for point in points]
    return render({"items": items, "next": str(page.stop) if page.stop < len(person.trials) else None})


def read_change(services: Services, subject: Subject, query: ChangeQuery) -> bytes:
    """Return the rendered change in each score between two dates."""
    person, last = _person_and_window(services, subject, query.last)
    return render(change(model_of(services, subject), person, query.before, query.after, last))


def _person_and_window(services: Services, subject: Subject, last: int | None) -> tuple[Person, int]:
    with services.database.reading() as connection:
        window = last or find_domain(connection, subject.domain_id).spec.window
        return load_person(connection, subject.person), window


def read_comparison(
    services: Services, caller: Caller, domain: str, participant: str, key: int, query: ComparisonQuery
) -> bytes:
    """Return the rendered comparison of one trial with the reference that the query names."""
    others, version = None, None
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        trial = _whole(row := find_trial(connection, person, key))
        if (context := connection.execute(CONTEXTS.where(contexts.c.id == row.context_id)).first()) is None:
            raise OutdatedError("The context has just been reset: ask again.")
        if query.against == "expert":
            own = own_people(connection, caller, stored.id)
            peers = Peers(services, stored, person, query.model or stored.current_version, own)
            if query.model:
                find_model(connection, stored, query.model)
            others, naming = (
                peers.at(connection, context, [trial], query.until),
                peers.naming_model(connection, query.until),
            )
        elif query.against_trial:
            reference: Trials = [_whole(_find_visible(connection, caller, row, query.against_trial))]
        else:
            reference = _one_persons(connection, stored, row, trial, query)

    synthetic = None
    if others:
        if not (found := experts(stored.spec, others, trial)):
            raise no_expert(stored.spec, others)
        synthetic = found if isinstance(found, SyntheticExpert) else None
        reference = [found.trial] if isinstance(found, SyntheticExpert) else everyones(found)
        is_named = synthetic or {each.id for each in reference} <= {
            each.id for each in everyones(others.named)
        }
        version = naming.version if naming and is_named and not others.private else None
    loaded, *theirs = Loader(services.database)([trial, *reference])
    layout = services.part(Library).context(context.layout_id, context.revision).layout
    comparison = compare(stored.spec, layout, loaded, theirs)
    if synthetic:
        comparison.reference_trials = synthetic.trials
    single = reference[0].id if query.against in ("best", "trial") else None
    return render({"context": row.context, "against_trial": single, "model": version} | vars(comparison))


def _whole(trial: Record) -> TrialRecord:
    """Return a stored trial as a record without channels, unless it is only part of a trial."""
    if not trial.restorable:
        raise ConflictError(f"Trial {trial.id} is not whole, so it cannot be compared. {trial.reason}")
    return TrialRecord(trial.id, 0, trial.recorded_at, {}, trial.metrics, trial.conditions)


def _one_persons(
    connection: Connection, domain: Domain, row: Record, trial: TrialRecord, query: ComparisonQuery
) -> Trials:
    """Return the usual trials or the best trial of the participant, or of the other one who is named."""
    spec, whose = domain.spec, row.participant_id
    if query.other:
        _, whose = find_participant(connection, domain.name, query.other)
    listed = list_own(connection, row.context_id, whose, trials.c.id != row.id, recorded_by(query.until))
    if query.against != "best" and listed:
        return typical(spec, listed, trial, spec.window)
    if best := best_of(spec, alike(spec, listed, trial) or listed):
        return [best]
    lacking = f" with a {spec.performance.metric}" if listed else ""
    remedy = " by then: give a later `until`" if query.until else ": upload one"
    raise ConflictError(
        f"{query.other or row.participant} has no other trial{lacking} in {row.context}{remedy}."
    )


def _find_visible(connection: Connection, caller: Caller, beside: Record, key: int) -> Record:
    """Return a trial of the same context. The refusal is the same if it is elsewhere, hidden or unknown."""
    there = TRIALS.where(trials.c.id == key, trials.c.context_id == beside.context_id)
    if found := connection.execute(there.where(caller.sees_participant(participants.c.name))).first():
        return found
    raise NotFoundError(f"There is no trial {key} in {beside.context}: choose one from there.")
