"""Records, lists and deletes lessons.

A lesson is a row of the `lessons` table that a coach asked for. The debrief's service adds the other rows,
which hold the advice that it served, and prefers a lesson to those when it follows up.
"""

from collections.abc import Sequence
from datetime import datetime

from fastapi import BackgroundTasks
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection, select

from app.debrief.schemas import DebriefQuery
from app.debrief.service import Reviewer, find_ranking_model, serve_debrief
from app.domains.service import find_participant
from app.errors import ConflictError, NotFoundError, OutdatedError, ProblemError
from app.events.service import record_event
from app.http.access import Caller
from app.http.messages import Page, read_page
from app.lessons.schemas import Lesson, LessonItemAnswer, LessonQuery, LessonRequest, Outcome
from app.models.service import Library
from app.services import Services
from app.skill.references import list_own
from app.storage.database import Record
from app.storage.tables import Source, contexts, layouts, lessons, now, participants
from app.trials.courses import no_context
from app.trials.store import check_past
from assessment.advice.follow_up import LessonItem, lesson_item, present_segment
from assessment.reference import outings
from sports.layout import Layout

_CONTEXTS = contexts.outerjoin(layouts, layouts.c.context_id == contexts.c.id)
_LAYOUT = layouts.c.id.label("layout_id"), layouts.c.revision
LESSONS = (
    select(lessons, contexts.c.name.label("context"), participants.c.name.label("participant"), *_LAYOUT)
    .select_from(lessons.join(_CONTEXTS, contexts.c.id == lessons.c.context_id))
    .join(participants, participants.c.id == lessons.c.participant_id)
    .where(lessons.c.source == Source.LESSON)
)


async def add_lesson(
    services: Services,
    caller: Caller,
    domain: str,
    participant: str,
    body: LessonRequest,
    afterwards: BackgroundTasks,
) -> tuple[Lesson, bool]:
    """Store a lesson, and return it with whether it is new."""
    check_past(body.given_at)
    focus: list[LessonItem] = []
    if body.items is None:
        query = DebriefQuery(context=body.context)
        served, _ = await serve_debrief(services, caller, domain, participant, query, afterwards)
        if body.given_at and body.given_at < served.advice.given_at:
            query = query.model_copy(update={"until": body.given_at})
            served, _ = await serve_debrief(services, caller, domain, participant, query, afterwards)
        if not (focus := served.advice.items):
            raise ConflictError("The debrief has nothing in focus: give the lesson's `items`.")
    row, is_new = await run_in_threadpool(_store, services, domain, participant, body, focus)
    return await with_outcomes(services, caller, domain, row), is_new


def _store(
    services: Services, domain: str, participant: str, body: LessonRequest, focus: list[LessonItem]
) -> tuple[Record, bool]:
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        named = select(contexts.c.id, *_LAYOUT).select_from(_CONTEXTS)
        context = connection.execute(
            named.where(contexts.c.domain_id == stored.id, contexts.c.name == body.context)
        ).first()
        if context is None:
            raise no_context(body.context)
        if (layout := _layout_of(services, context)) is None:
            raise ConflictError(f"The context {body.context} has no segments yet: upload a trial there.")
        names = [segment.name for segment in layout.segments]
        if unknown := [item.segment for item in body.items or [] if item.segment not in names]:
            raise ProblemError(
                f"{body.context} has no segment {unknown[0]}: choose one of {', '.join(names)}."
            )
        if any(present_segment(layout, item) is None for item in focus):
            raise OutdatedError(f"The layout of {body.context} changed meanwhile: try again.")
        items = focus or [lesson_item(layout, **dict(item)) for item in body.items or []]
        row = {
            "participant_id": person,
            "context_id": context.id,
            "given_at": body.given_at or now(),
            "coach": body.coach,
        }

        same_moment = LESSONS.where(*(lessons.c[name] == value for name, value in row.items()))
        if twin := next((old for old in connection.execute(same_moment).all() if old.items == items), None):
            return twin, False
        insert = lessons.insert().values(**row, source=Source.LESSON, items=items)
        key = connection.execute(insert.returning(lessons.c.id)).scalar_one()
        record_event(connection, "lessons.added", stored.id, person, id=key, context=body.context)
        return connection.execute(LESSONS.where(lessons.c.id == key)).one(), True


async def list_lessons(
    services: Services, caller: Caller, domain: str, participant: str, query: LessonQuery
) -> Page[Lesson]:
    """Return one page of a participant's lessons, with their outcomes."""

    def read() -> tuple[Sequence[Record], str | None]:
        with services.database.reading() as connection:
            _, person = find_participant(connection, domain, participant)
            wanted = LESSONS.where(lessons.c.participant_id == person)
            wanted = wanted.where(contexts.c.name == query.context) if query.context else wanted
            return read_page(connection, wanted, query, lessons.c.given_at, lessons.c.id)

    rows, cursor = await run_in_threadpool(read)
    return Page(items=[await with_outcomes(services, caller, domain, row) for row in rows], next=cursor)


async def with_outcomes(services: Services, caller: Caller, domain: str, row: Record) -> Lesson:
    """Turn a stored lesson into the API's answer, adding each item's outcome at the next outing."""

    def read() -> tuple[Lesson, datetime | None]:
        layout = _layout_of(services, row)
        with services.database.reading() as connection:
            return _described(row, layout), _end_of_next_outing(connection, row)

    lesson, until = await run_in_threadpool(read)
    if until:
        asked = DebriefQuery.model_construct(context=row.context, until=until)
        subject = await find_ranking_model(services, caller, domain, row.participant, asked)
        outcomes = await services.compute(
            lambda: Reviewer(services, caller, domain, row.participant, asked, subject).outcomes(row.items),
            long=True,
        )
        for item, outcome in zip(lesson.items, outcomes, strict=True):
            item.outcome = Outcome(gain=outcome.gain, changed=outcome.changed, text=outcome.text)
    return lesson


def _end_of_next_outing(connection: Connection, lesson: Record) -> datetime | None:
    """Return the date of the last trial in the pupil's first outing after a lesson.

    Returns None unless the pupil has an outing both before and after the lesson, in its context.
    """
    runs = outings(list_own(connection, lesson.context_id, lesson.participant_id))
    later = [run for run in runs if run[0].recorded_at > lesson.given_at]
    return later[0][-1].recorded_at if 0 < len(later) < len(runs) else None


def delete_lesson(services: Services, domain: str, participant: str, key: int) -> None:
    """Delete one of a participant's lessons."""
    with services.database.writing() as connection:
        stored, person = find_participant(connection, domain, participant, lock=True)
        theirs = lessons.delete().filter_by(id=key, participant_id=person, source=Source.LESSON)
        if not connection.execute(theirs).rowcount:
            raise NotFoundError(f"{participant} has no lesson {key}: GET lessons lists them.")
        record_event(connection, "lessons.removed", stored.id, person, id=key)


def export_lessons(connection: Connection, person: int) -> list[dict[str, object]]:
    """Return everything that a participant is recorded as having been told, by a coach or by the service."""
    theirs = (
        select(contexts.c.name, lessons)
        .join_from(lessons, contexts)
        .where(lessons.c.participant_id == person)
    )
    return [
        {
            "context": row.name,
            "source": row.source,
            "given_at": row.given_at,
            "coach": row.coach,
            "items": row.items,
        }
        for row in connection.execute(theirs.order_by(lessons.c.given_at, lessons.c.id))
    ]


def _layout_of(services: Services, row: Record) -> Layout | None:
    return services.part(Library).context(row.layout_id, row.revision).layout if row.layout_id else None


def _described(row: Record, layout: Layout | None) -> Lesson:
    items = []
    for item in row.items:
        segment = present_segment(layout, item) if layout else None
        items.append(LessonItemAnswer(**item | {"segment": segment or item["segment"]}, placed=bool(segment)))
    return Lesson(id=row.id, context=row.context, given_at=row.given_at, coach=row.coach, items=items)
