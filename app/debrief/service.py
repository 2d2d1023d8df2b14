"""Gathers what a debrief rests on, has it diagnosed, and remembers the advice that was served.

`app.references` lists the trials and `assessment.reference` chooses among them. The model, if there is one,
ranks the subskills just as it does for the recommendations. The focus of each debrief is stored in the
`lessons` table, from which the next outing's debrief reads what it is to follow up.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from fastapi import BackgroundTasks
from sqlalchemy import Connection, Text, bindparam, cast, func, select, true
from sqlalchemy.exc import IntegrityError

from app.contexts.store import no_context
from app.debrief.schemas import AdviceSource, ConditionSet, DebriefHeading, DebriefQuery, OutingSpan
from app.disclosure import own_people
from app.domains.store import Domain, no_domain
from app.errors import ConflictError, ProblemError
from app.http.caller import Caller
from app.http.fields import by_name
from app.http.responses import render
from app.models.freshness import wait_until_fresh
from app.models.library import Library
from app.participants.store import find_participant
from app.predictions.schemas import ContextQuery
from app.predictions.service import permitted_subject
from app.references.service import CONTEXTS, Peers, list_own, loader, recorded_by
from app.services import Services
from app.skill.schemas import FitQuery
from app.skill.service import Subject, context_of, model_of, present_fit
from app.storage.database import Database, Record
from app.storage.tables.answers import Source, lessons
from app.storage.tables.cohort import contexts, domains, layouts, participants, trials
from app.storage.tables.models import models
from assessment.advice.debrief import debrief
from assessment.advice.diagnosis import Diagnosis
from assessment.advice.schemas import Debrief, Focus
from assessment.errors import NotReadyError
from assessment.reference import (
    Against,
    GivenAdvice,
    Others,
    Selection,
    Trials,
    comparable_sets,
    distinguishing_conditions,
    is_race,
    outings,
    select_trials,
)
from assessment.what_if import potentials
from sports.layout import Layout

ELSEWHERE = 2
"""A pattern is also sought in this many of the participant's latest other contexts. That is done only in a
race, where corners are the same task again: a forehand's phases are not a backhand's."""
_CACHED_DEBRIEFS = 256

LessonItem = dict[str, Any]
"""One item of a row of `lessons`: a segment's name and bounds, and what was said about it."""


@dataclass(frozen=True)
class ServedDebrief:
    debrief: Debrief
    rendered: bytes  # with its heading, apart from `stale`
    person: int
    context_id: int
    items: list[LessonItem]  # its focus
    is_latest: bool  # the participant has no later trial in the context


# Serving, with a cache

_caches: WeakKeyDictionary[Services, LRUCache[Hashable, ServedDebrief]] = WeakKeyDictionary()
_DOMAIN = select(domains.c.id).where(domains.c.name == bindparam("domain")).scalar_subquery()
_CONTEXTS = select(contexts.c.id).where(contexts.c.domain_id == _DOMAIN)
_PEOPLE, _LAYOUTS, _MODELS, _LESSONS = (
    select(func.count(), func.max(rows.c.id), func.sum(rows.c.get("revision", rows.c.id)))
    .where(within)
    .subquery()
    for rows, within in (
        (participants, participants.c.domain_id == _DOMAIN),
        (layouts, layouts.c.context_id.in_(_CONTEXTS)),
        (models, models.c.domain_id == _DOMAIN),
        (lessons, lessons.c.context_id.in_(_CONTEXTS) & (lessons.c.source == Source.LESSON)),
    )
)
# Ids are never reused and every change raises a revision, so this row differs once any debrief could.
_STATE = (
    select(domains.c.current_version, cast(domains.c.spec, Text), _PEOPLE, _LAYOUTS, _MODELS, _LESSONS)
    .select_from(
        domains.join(_PEOPLE, true()).join(_LAYOUTS, true()).join(_MODELS, true()).join(_LESSONS, true())
    )
    .where(domains.c.name == bindparam("domain"))
)


async def serve_debrief(
    services: Services,
    caller: Caller,
    domain: str,
    participant: str,
    query: DebriefQuery,
    afterwards: BackgroundTasks,
) -> tuple[ServedDebrief, bool]:
    """Return the debrief and whether it is stale. Its advice is recorded once the answer has been sent."""
    database = services.database
    stale = await wait_until_fresh(services, domain, participant, query.model, query.until, query.wait)
    if (state := await database.first(_STATE, domain=domain)) is None:
        raise no_domain(domain)
    cache = _caches.setdefault(services, LRUCache(_CACHED_DEBRIEFS))
    key = (domain, participant, query.model_dump_json(exclude={"wait"}), str(caller.participants), *state)
    if (served := cache.get(key)) is not None:
        return served, stale

    subject = None
    if query.model or state.current_version:
        asked = ContextQuery.model_construct(context=query.context, model=query.model, until=query.until)
        with suppress(ConflictError):  # a debrief needs no model, so it goes on without one that is withheld
            subject = await permitted_subject(
                services, caller, domain, participant, asked, shows_traces=False
            )
    served = await services.compute(lambda: _work_out(services, caller, domain, participant, query, subject))
    if await database.first(_STATE, domain=domain) == state:
        cache[key] = served
    if served.is_latest:
        is_default = query.model_fields_set <= {"context", "wait", "against"} and not query.against
        afterwards.add_task(
            _record_advice, database, served, Source.DEBRIEF if is_default else Source.VARIANT
        )
    return served, stale


# Working one out


@dataclass(frozen=True)
class _Visit:
    """A participant's trials in one context up to some moment, and whom they could be compared with then."""

    context: Record
    history: Trials
    others: Others


def _work_out(
    services: Services,
    caller: Caller,
    domain: str,
    participant: str,
    query: DebriefQuery,
    subject: Subject | None,
) -> ServedDebrief:
    with services.database.reading() as connection:
        stored, person = find_participant(connection, domain, participant)
        spec, own = stored.spec, own_people(connection, caller, stored.id)
        peers = Peers(services, stored, person, subject.version if subject else None, own)
        visited = _visited(connection, person, query.until)
        if (context := visited.pop(query.context, None)) is None:
            raise _never_there(connection, stored, participant, query)
        other = _find_other(connection, stored, person, query.other) if query.other else None

        def visit(where: Record, history: Trials, until: datetime | None, other: int | None = None) -> _Visit:
            others = peers.at(connection, where, outings(history)[-1], until)
            if other:
                theirs = list_own(connection, where.id, other, recorded_by(until))
                others = replace(others, named={other: theirs} if theirs else {})
            return _Visit(where, history, others)

        every = list_own(connection, context.id, person)
        history = [trial for trial in every if not query.until or trial.recorded_at <= query.until]
        here = visit(context, history, query.until, other)
        if other and not here.others.named:
            raise _never_there(connection, stored, query.other or "", query)
        runs = outings(history)
        earlier = history[: -len(runs[-1])]
        then = visit(context, earlier, earlier[-1].recorded_at, other) if earlier else None
        lesson = _last_lesson(connection, person, context.id, runs[-2], runs[-1]) if then else None
        elsewhere = [
            visit(where, list_own(connection, where.id, person, recorded_by(query.until)), query.until)
            for where in list(visited.values())[: ELSEWHERE * is_race(spec)]
        ]

    def layout_of(where: Record) -> Layout:
        return services.part(Library).context(where.layout_id, where.revision).layout

    def diagnosed(where: _Visit, selection: Selection, ranking: dict[str, float]) -> Diagnosis:
        loaded = selection.loaded(loader(services.database, selection.trials))
        return Diagnosis(spec, layout_of(where.context), loaded, ranking)

    conditions = spec.read_conditions(by_name("condition", query.condition))
    selection = select_trials(spec, history, here.others, query.against, conditions)
    now, before = diagnosed(here, selection, _ranking(services, subject, query.until)), None
    if then:
        ranking = {} if lesson else _ranking(services, subject, earlier[-1].recorded_at)
        try:
            before = diagnosed(then, select_trials(spec, earlier, then.others, query.against), ranking)
        except NotReadyError:  # the reference that was asked for had no trials yet
            before = diagnosed(then, select_trials(spec, earlier, then.others, "best"), ranking)
    against: Against | None = "best" if query.against == "best" else None
    patterns_in = {
        where.context.name: diagnosed(where, select_trials(spec, where.history, where.others, against), {})
        for where in (elsewhere if now.focus else [])
    }
    layout = layout_of(context)
    answer = debrief(
        history, now, before, patterns_in, given_advice(layout, lesson.items) if lesson else None
    )

    sets = comparable_sets(spec, selection.outing)
    source: AdviceSource = "debrief" if lesson else "reconstructed"
    heading = DebriefHeading(
        participant=participant,
        context=query.context,
        model=subject.version if subject else None,
        outings=[
            OutingSpan(started_at=run[0].recorded_at, ended_at=run[-1].recorded_at, trials=len(run))
            for run in runs
        ],
        condition_sets=[
            ConditionSet(conditions=distinct, trials=len(members))
            for members, distinct in zip(sets, distinguishing_conditions(spec, sets), strict=True)
        ],
        advice_source=then and ("lesson" if lesson and lesson.source == Source.LESSON else source),
    )
    items = [_focus_item(layout, focus) for focus in answer.focus]
    rendered = render(vars(heading) | vars(answer))
    return ServedDebrief(answer, rendered, person, context.id, items, len(history) == len(every))


def _visited(connection: Connection, person: int, until: datetime | None) -> dict[str, Record]:
    """Return the contexts in which the participant has a trial that counts, by name, the latest first."""
    last = (
        select(trials.c.context_id, func.max(trials.c.recorded_at).label("at"))
        .where(trials.c.participant_id == person, trials.c.counts, recorded_by(until))
        .group_by(trials.c.context_id)
        .subquery()
    )
    query = CONTEXTS.join(last, last.c.context_id == contexts.c.id).order_by(last.c.at.desc(), contexts.c.id)
    return {row.name: row for row in connection.execute(query)}


def _never_there(
    connection: Connection, domain: Domain, participant: str, query: DebriefQuery
) -> ProblemError:
    if connection.scalar(select(contexts.c.id).filter_by(domain_id=domain.id, name=query.context)) is None:
        return no_context(query.context)
    remedy = "by then: give a later `until`" if query.until else "yet: upload an outing"
    return ConflictError(f"{participant} has no trial that counts in {query.context} {remedy}.")


def _find_other(connection: Connection, domain: Domain, person: int, name: str) -> int:
    _, other = find_participant(connection, domain.name, name)
    if other == person:
        raise ProblemError("`other` is the person themselves: use against=best.")
    return other


def _ranking(services: Services, subject: Subject | None, until: datetime | None) -> dict[str, float]:
    """Return each subskill's potential, in the order of the recommendations, if there are any."""
    if subject is None:
        return {}
    model, context = model_of(services, subject, until), context_of(services, subject)
    try:
        model.require(context)
        ranked = potentials(
            model, present_fit(services, subject, FitQuery.model_construct(until=until)), context
        )
    except NotReadyError:
        return {}
    return {potential.subskill: potential.gain.value for potential in ranked}


# The advice that was given


def _focus_item(layout: Layout, focus: Focus) -> LessonItem:
    segment = next(segment for segment in layout.segments if segment.name == focus.segment)
    said = {"cause": focus.cause, "advice": focus.advice, "drill": focus.drill}
    return {"segment": segment.name, "start": segment.start, "end": segment.end, **said}


def _record_advice(database: Database, served: ServedDebrief, source: Source) -> None:
    """Store a debrief's focus in place of what was stored for its outing before.

    A look at a variant does not replace the default debrief of the same trials.
    """
    row = {"participant_id": served.person, "context_id": served.context_id}
    outing = (
        select(lessons)
        .filter_by(**row)
        .where(lessons.c.source != Source.LESSON, lessons.c.given_at >= served.debrief.started_at)
    )
    with database.reading() as connection:
        stored = connection.execute(outing).all()
    for old in (old for old in stored if old.given_at == served.debrief.ended_at):
        if (old.source, source) == (Source.DEBRIEF, Source.VARIANT) or (old.source, old.items) == (
            source,
            served.items,
        ):
            return
    # The participant may have been erased since the answer was worked out.
    with suppress(IntegrityError), database.writing() as connection:
        replaced = [old.id for old in stored if old.given_at <= served.debrief.ended_at]
        connection.execute(lessons.delete().where(lessons.c.id.in_(replaced)))
        said = {"source": source, "given_at": served.debrief.ended_at, "items": served.items}
        connection.execute(lessons.insert(), row | said)


def _last_lesson(
    connection: Connection, person: int, context: int, before: Trials, now: Trials
) -> Record | None:
    """Return the last lesson between the starts of two outings, or else the last debrief's advice."""
    between = select(lessons).where(
        lessons.c.participant_id == person,
        lessons.c.context_id == context,
        lessons.c.given_at >= before[0].recorded_at,
        lessons.c.given_at < now[0].recorded_at,
    )
    order = (lessons.c.source == Source.LESSON).desc(), lessons.c.given_at.desc(), lessons.c.id.desc()
    return connection.execute(between.order_by(*order).limit(1)).first()


def given_advice(layout: Layout, items: Sequence[LessonItem]) -> list[GivenAdvice]:
    """Return a lesson's items as a follow-up takes them."""
    return [
        GivenAdvice(
            present_segment(layout, item),
            item.get("cause"),
            item["advice"],
            item.get("fact"),
            item.get("change"),
        )
        for item in items
    ]


def present_segment(layout: Layout, item: LessonItem) -> str:
    """Return today's name of the segment that an item was about.

    A segment keeps its bounds when it is renamed, and a name that a coach gave it when the line is moved.
    """
    middle = (item["start"] + item["end"]) / 2
    same_bounds = [each for each in layout.segments if (each.start, each.end) == (item["start"], item["end"])]
    same_name = [each for each in layout.segments if each.name == item["segment"] and layout.fixed_segments]
    around = [each for each in layout.segments if each.end > middle]
    return [*same_bounds, *same_name, *around, layout.segments[-1]][0].name
