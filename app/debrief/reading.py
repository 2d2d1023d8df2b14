"""Gathers what a debrief rests on, and then works it out."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from app.contexts.store import no_context
from app.debrief.others import Peers, pooled
from app.debrief.schemas import DebriefQuery
from app.debrief.trials import list_own, loader, visited
from app.domains.store import Domain
from app.errors import ConflictError, ProblemError
from app.models.library import Library
from app.participants.store import find_participant
from app.services import Services
from app.storage.database import Record
from app.storage.tables.cohort import contexts, trials
from assessment.debrief.answers import Against, Debrief
from assessment.debrief.debrief import debrief
from assessment.debrief.outings import Trials, is_race
from assessment.debrief.review import Review
from assessment.debrief.selection import Others, People, Selection, select_trials

ELSEWHERE = 2
"""The person's latest other contexts, in which a pattern is sought too. Only in a race are their segments
the same task again: a forehand's phases are not a backhand's."""
_EVER = datetime(9000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class _Visit:
    context: Record
    history: Trials
    others: Others


def read_debrief(
    services: Services, domain: str, participant: str, query: DebriefQuery, personal: bool
) -> Debrief:
    library, until = services.part(Library), query.until or _EVER
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        been_to, spec = visited(connection, person, until), stored.spec
        if query.context not in been_to:
            raise _never_there(connection, stored, participant, query)
        peers, visits = Peers(connection, library, stored, person, personal), []
        for context in [been_to.pop(query.context), *been_to.values()][: 1 + ELSEWHERE * is_race(spec)]:
            history = list_own(connection, person, context.id, trials.c.recorded_at <= until)
            visits.append(_Visit(context, history, peers.at(context, history)))
        here, *elsewhere = visits
        if query.other:
            named = _other(connection, stored, person, here.context, query.other)
            here = replace(here, others=replace(here.others, named=named))

    def reviews(chosen: list[tuple[_Visit, Selection]]) -> list[Review]:
        load, found = loader(services.database, (t for _, each in chosen for t in each.trials)), []
        for visit, selection in ((visit, each.loaded(load)) for visit, each in chosen):
            hidden = personal and selection.against == "expert"
            layout = library.context(visit.context.layout_id, visit.context.revision).layout
            found.append(
                Review(
                    spec,
                    layout,
                    replace(selection, reference=pooled(selection.reference)) if hidden else selection,
                )
            )
        return found

    latest = select_trials(spec, here.history, here.others, query.against)
    earlier = here.history[: len(here.history) - len(latest.outing)]
    previous = [(here, select_trials(spec, earlier, here.others, query.against))] if earlier else []
    now, *before = reviews([(here, latest), *previous])
    against: Against | None = "best" if query.against == "best" else None
    chosen = [(v, select_trials(spec, v.history, v.others, against)) for v in elsewhere if now.focus]
    there = dict(zip((v.context.name for v, _ in chosen), reviews(chosen), strict=True)) if chosen else {}
    return debrief(
        here.history, now, before[0] if before else None, there, stored.current_version is not None
    )


def _never_there(
    connection: Connection, domain: Domain, participant: str, query: DebriefQuery
) -> ProblemError:
    if connection.scalar(select(contexts.c.id).filter_by(domain_id=domain.id, name=query.context)) is None:
        return no_context(query.context)
    remedy = "by then: give a later `until`" if query.until else "yet: upload an outing"
    return ConflictError(f"{participant} has no trial that counts in {query.context} {remedy}.")


def _other(connection: Connection, domain: Domain, person: int, context: Record, name: str) -> People:
    _, other = find_participant(connection, domain.name, name)
    if other == person:
        raise ProblemError("`other` is the person themselves: use against=best.")
    if not (theirs := list_own(connection, other, context.id)):
        raise ConflictError(f"{name} has no trial that counts in {context.name}: upload one first.")
    return {other: theirs}
