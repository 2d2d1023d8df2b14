"""Gathers what a debrief rests on, in one transaction, and then works it out."""

from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, func, select, true

from app.contexts.store import no_context
from app.debrief.schemas import DebriefQuery
from app.debrief.trials import Loaded, list_others, list_own, pooled
from app.domains.store import Domain
from app.errors import ConflictError, ProblemError
from app.models.library import Library
from app.participants.store import find_participant
from app.services import Services
from app.storage.database import Record
from app.storage.tables.cohort import contexts, layouts, trials
from assessment.debrief.answers import Debrief
from assessment.debrief.debrief import debrief
from assessment.debrief.outings import is_race
from assessment.debrief.review import Review
from assessment.debrief.selection import Others, Selection, select_trials

ELSEWHERE = 2
"""The person's latest other contexts, in which a pattern is sought too. Only in a race are their segments
the same task again: a forehand's phases are not a backhand's."""


def read_debrief(
    services: Services, domain: str, participant: str, query: DebriefQuery, personal: bool
) -> Debrief:
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        spec, in_time = stored.spec, trials.c.recorded_at <= query.until if query.until else true()
        visited = _visited(connection, person, query.until)
        if not (here := visited.pop(query.context, None)):
            raise _never_there(connection, stored, participant, query)
        history = list_own(connection, person, here.id, in_time)
        others = _others(connection, stored, person, here.id, query, personal)
        outings = [select_trials(spec, history, others, query.against)]
        if earlier := history[: len(history) - len(outings[0].outing)]:
            outings.append(select_trials(spec, earlier, others, query.against))
        elsewhere = {
            name: select_trials(
                spec,
                list_own(connection, person, there.id, in_time),
                Others()
                if query.against == "best"
                else list_others(connection, stored, person, there.id, personal),
                None,
            )
            for name, there in list(visited.items())[: ELSEWHERE * is_race(spec)]
        }
        load = Loaded(
            connection, (trial for each in (*outings, *elsewhere.values()) for trial in each.trials)
        )

    def review(where: Record, selection: Selection) -> Review:
        selection = selection.loaded(load)
        if personal and selection.against == "expert":
            selection = replace(selection, reference=pooled(selection.reference))
        return Review(spec, services.part(Library).context(where.layout_id, where.revision).layout, selection)

    now, *before = (review(here, selection) for selection in outings)
    reviews = {name: review(visited[name], selection) for name, selection in elsewhere.items() if now.focus}
    return debrief(history, now, before[0] if before else None, reviews, stored.current_version is not None)


def _visited(connection: Connection, person: int, until: datetime | None) -> dict[str, Record]:
    """The contexts in which they have a trial that counts, by name, the latest first."""
    last = (
        select(trials.c.context_id, func.max(trials.c.recorded_at).label("at"))
        .where(
            trials.c.participant_id == person,
            trials.c.counts,
            trials.c.recorded_at <= until if until else true(),
        )
        .group_by(trials.c.context_id)
        .subquery()
    )
    query = (
        select(contexts.c.name, contexts.c.id, layouts.c.id.label("layout_id"), layouts.c.revision)
        .join_from(contexts, layouts, layouts.c.context_id == contexts.c.id)
        .join(last, last.c.context_id == contexts.c.id)
        .order_by(last.c.at.desc(), contexts.c.id)
    )
    return {row.name: row for row in connection.execute(query)}


def _never_there(
    connection: Connection, domain: Domain, participant: str, query: DebriefQuery
) -> ProblemError:
    if connection.scalar(select(contexts.c.id).filter_by(domain_id=domain.id, name=query.context)) is None:
        return no_context(query.context)
    remedy = "by then: give a later `until`" if query.until else "yet: upload an outing"
    return ConflictError(f"{participant} has no trial that counts in {query.context} {remedy}.")


def _others(
    connection: Connection, domain: Domain, person: int, context: int, query: DebriefQuery, personal: bool
) -> Others:
    others = list_others(connection, domain, person, context, personal)
    if not query.other:
        return others
    _, other = find_participant(connection, domain.name, query.other)
    if other == person:
        raise ProblemError("`other` is the person themselves: use against=best.")
    if not (theirs := list_own(connection, other, context)):
        raise ConflictError(f"{query.other} has no trial that counts in {query.context}: upload one first.")
    return replace(others, named={other: theirs})
