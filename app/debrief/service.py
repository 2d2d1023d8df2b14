"""Serves debriefs and briefs: loads the trials, runs the diagnosis, and stores the advice that was given.

`app.skill.references` lists the trials, `assessment.reference` chooses among them, and `assessment.advice`
diagnoses them. The model, if there is one, ranks the subskills just as it does for the recommendations. The
advice is stored in the `lessons` table, so that the next outing's debrief can report whether it worked.
"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import partial

from fastapi import BackgroundTasks
from sqlalchemy import Connection, Text, bindparam, cast, func, select, true
from sqlalchemy.exc import IntegrityError

from app.debrief.schemas import (
    MAX_BRIEF_BYTES,
    BriefAnswer,
    BriefQuery,
    BriefSkill,
    ConditionSet,
    DebriefHeading,
    DebriefQuery,
    OutingSpan,
)
from app.domains.service import find_participant, no_domain
from app.errors import ConflictError, ProblemError
from app.http.access import Caller, own_people
from app.http.messages import by_name, render
from app.lessons.effects import suggested_drills
from app.models.freshness import wait_until_fresh
from app.models.service import Library
from app.services import Services, SharedCache
from app.skill.references import CONTEXTS, Peers, identity, list_own, with_channels
from app.skill.schemas import ContextQuery, FitQuery
from app.skill.service import Subject, context_of, model_of, permitted_subject, present_fit
from app.storage.database import Database, Record
from app.storage.tables import Source, contexts, domains, layouts, lessons, models, participants, trials
from app.trials.courses import no_context
from assessment.advice.debrief import as_given, debrief, result_of, with_best_drill
from assessment.advice.diagnosis import Diagnosis
from assessment.advice.follow_up import LessonItem, follow_up, lesson_item, present_segment
from assessment.advice.schemas import FollowUp
from assessment.brief import Cue, next_cue
from assessment.fitting import Fit
from assessment.records import NotReadyError
from assessment.reference import (
    Against,
    GivenAdvice,
    Selection,
    Trials,
    comparable_sets,
    distinguishing_conditions,
    is_race,
    named_conditions,
    outings,
    select_trials,
)
from assessment.skill import skill
from assessment.what_if import potentials
from sports.layout import Layout
from sports.spec import Conditions

ELSEWHERE = 2
"""How many of the participant's most recent other contexts are searched for a recurring fault.

Only races are searched, because corners are alike from circuit to circuit. In other sports, such as a
forehand and a backhand, the segments of two contexts are different tasks.
"""
_CACHED_DEBRIEFS = 256
_DIAGNOSED_TRIALS = 1500  # in all cached diagnoses together. A lap of 13 channels takes about 30 kB

_LAST_TRIALS = (
    select(trials.c.context_id, func.max(trials.c.recorded_at).label("at"))
    .where(trials.c.participant_id == bindparam("person"), trials.c.counts)
    .group_by(trials.c.context_id)
)
_OWN_CONTEXTS, _OWN_CONTEXTS_UNTIL = (
    CONTEXTS.join(last, last.c.context_id == contexts.c.id).order_by(last.c.at.desc(), contexts.c.id)
    for last in (
        _LAST_TRIALS.subquery(),
        _LAST_TRIALS.where(trials.c.recorded_at <= bindparam("until")).subquery(),
    )
)
_ADVICE_SINCE = (
    select(lessons)
    .where(lessons.c.participant_id == bindparam("person"), lessons.c.context_id == bindparam("context"))
    .where(lessons.c.given_at >= bindparam("since"))
    .order_by(lessons.c.given_at.desc(), lessons.c.id.desc())
)


class Diagnoses(SharedCache[Diagnosis]):
    """One process's cache of outing diagnoses, limited by the total number of trials that they hold.

    It saves work while a participant keeps uploading laps, because the diagnoses of their previous outing and
    other contexts do not change. A brief and a debrief of the same laps also share one diagnosis.
    """

    def __init__(self) -> None:
        super().__init__(_DIAGNOSED_TRIALS, lambda diagnosis: len(diagnosis.selection.trials))


def _selection_key(selection: Selection) -> Hashable:
    """Return a cache key that identifies every trial and setting in a selection.

    Two callers therefore share a cached diagnosis only if each was allowed to select exactly the same trials.
    """
    parts = {"": selection.outing}, {"": selection.used}, selection.reference, selection.rated
    listed = (tuple((key, *map(identity, own)) for key, own in part.items()) for part in parts)
    return selection.against, selection.reference_trials, tuple(selection.notes), *listed


class Reviewer:
    """Loads and diagnoses one participant's outings for one request. Each method loads only what it needs."""

    def __init__(
        self,
        services: Services,
        caller: Caller,
        domain: str,
        participant: str,
        query: DebriefQuery,
        subject: Subject | None,
    ) -> None:
        self.services, self.query, self.subject = services, query, subject
        with services.database.reading() as connection:
            self.domain, self.person = find_participant(connection, domain, participant)
            visited = connection.execute(
                _OWN_CONTEXTS_UNTIL if query.until else _OWN_CONTEXTS,
                {"person": self.person, "until": query.until},
            )
            self.elsewhere = {row.name: row for row in visited}
            if query.context not in self.elsewhere:
                raise self._no_trials_error(connection, participant)
            self.context = self.elsewhere.pop(query.context)
            every = list_own(connection, self.context.id, self.person)
            self.other = self._find_other(connection, query.other) if query.other else None
            own = own_people(connection, caller, self.domain.id)
        self.spec, self.layout = self.domain.spec, self._layout_of(self.context)
        self.peers = Peers(services, self.domain, self.person, subject.version if subject else None, own)
        self.history = [trial for trial in every if not query.until or trial.recorded_at <= query.until]
        self.outings = outings(self.history)
        self.is_latest = len(self.history) == len(every)

    def _no_trials_error(self, connection: Connection, participant: str) -> ProblemError:
        """Return the error for an unknown context, or for a participant with no valid trial in it."""
        name = self.query.context
        if connection.scalar(select(contexts.c.id).filter_by(domain_id=self.domain.id, name=name)) is None:
            return no_context(name)
        remedy = "by then: give a later `until`" if self.query.until else "yet: upload an outing"
        return ConflictError(f"{participant} has no trial that counts in {name} {remedy}.")

    def _find_other(self, connection: Connection, name: str) -> tuple[int, Trials]:
        """Return the id and the trials in this context of the participant who was named as the reference."""
        _, other = find_participant(connection, self.domain.name, name)
        if other == self.person:
            raise ProblemError("`other` is the person themselves: use against=best.")
        if not (theirs := list_own(connection, self.context.id, other, self.query.until)):
            raise self._no_trials_error(connection, name)
        return other, theirs

    def _layout_of(self, context: Record) -> Layout:
        return self.services.part(Library).context(context.layout_id, context.revision).layout

    def _diagnose(
        self,
        context: Record,
        history: Trials,
        until: datetime | None,
        against: Against | None,
        ranking: dict[str, float],
        conditions: Conditions | None = None,
    ) -> Diagnosis:
        """Return the diagnosis of the last outing in `history`, using nobody's trials from after `until`."""
        with self.services.database.reading() as connection:
            others = self.peers.at(connection, context, outings(history)[-1], until)
        if against == "other" and self.other:
            theirs = [trial for trial in self.other[1] if not until or trial.recorded_at <= until]
            others = replace(others, named={self.other[0]: theirs} if theirs else {})
        selection = select_trials(self.spec, history, others, against, conditions)

        def diagnose() -> Diagnosis:
            loaded = selection.loaded(partial(with_channels, self.services))
            return Diagnosis(self.spec, self._layout_of(context), loaded, ranking)

        # A cached diagnosis keeps its spec alive, so no other spec can have the same id.
        key = id(self.spec), context.layout_id, context.revision, _selection_key(selection), *ranking.items()
        return self.services.part(Diagnoses).get(key, diagnose)

    def fit(self, until: datetime | None) -> Fit | None:
        """Return the participant's fit as of `until`, if there is a model that can use their trials."""
        with suppress(NotReadyError):
            if self.subject:
                return present_fit(self.services, self.subject, FitQuery.model_construct(until=until))
        return None

    def _ranking(self, fit: Fit | None, until: datetime | None) -> dict[str, float]:
        """Map each subskill to the gain from reaching the expert's score, the largest gain first.

        The mapping is empty if there is no model or fit that can be used in this context.
        """
        with suppress(NotReadyError):
            if self.subject and fit:
                model, context = (
                    model_of(self.services, self.subject, until),
                    context_of(self.services, self.subject),
                )
                return {each.subskill: each.gain.value for each in potentials(model, fit, context)}
        return {}

    def latest(self, fit: Fit | None, conditions: Conditions | None = None) -> Diagnosis:
        """Return the diagnosis of the latest outing."""
        until, against = self.query.until, self.query.against
        return self._diagnose(
            self.context, self.history, until, against, self._ranking(fit, until), conditions
        )

    def previous(self, *, with_priority: bool) -> Diagnosis:
        """Return the diagnosis of the outing before the latest, as it would have been when that ended."""
        earlier = self.history[: -len(self.outings[-1])]
        until = earlier[-1].recorded_at
        ranking = self._ranking(self.fit(until), until) if with_priority else {}
        try:
            return self._diagnose(self.context, earlier, until, self.query.against, ranking)
        except NotReadyError:  # the reference that was asked for had no trials yet
            return self._diagnose(self.context, earlier, until, "best", ranking)

    def other_contexts(self) -> dict[str, Diagnosis]:
        """Diagnose the participant's latest outing in up to `ELSEWHERE` other contexts, keyed by name.

        The debrief uses these diagnoses to find faults that recur from one circuit to another. The result is
        empty unless the sport is a race against the clock.
        """
        until, found = self.query.until, {}
        for context in list(self.elsewhere.values())[: ELSEWHERE * is_race(self.spec)]:
            with self.services.database.reading() as connection:
                history = list_own(connection, context.id, self.person, until)
            if history:
                against: Against | None = "best" if self.query.against == "best" else None
                found[context.name] = self._diagnose(context, history, until, against, {})
        return found

    def told_since(self, moment: datetime) -> list[Record]:
        """Return the advice (`lessons` rows) given to the participant here since `moment`, latest first."""
        wanted = {"person": self.person, "context": self.context.id, "since": moment}
        with self.services.database.reading() as connection:
            return list(connection.execute(_ADVICE_SINCE, wanted))

    def outcomes(self, items: list[LessonItem]) -> list[FollowUp]:
        """Return, for each item of advice, whether the latest outing improved on the one before it."""
        given = _as_given(self.layout, items)
        outcomes = follow_up(self.previous(with_priority=False), self.latest(None), given)
        return _with_unplaced(self.layout, items, outcomes)


async def find_ranking_model(
    services: Services, caller: Caller, domain: str, participant: str, query: DebriefQuery
) -> Subject | None:
    """Look up the participant and the model version that ranks their subskills, or return None if none can.

    The model is chosen exactly as it is for the recommendations, so that the two answers agree.
    """
    asked = ContextQuery.model_construct(context=query.context, model=query.model, until=query.until)
    try:
        return await permitted_subject(services, caller, domain, participant, asked, shows_traces=False)
    except ConflictError:
        return None


# Storing advice, and reading it back for the follow-up


@dataclass(frozen=True)
class Advice:
    """The advice served for a participant's latest outing, stored for the next debrief to follow up."""

    person: int
    context: int
    outing_started_at: datetime
    given_at: datetime  # when the outing's last trial was recorded
    items: list[LessonItem]

    @staticmethod
    def about(reviewer: Reviewer, items: list[LessonItem]) -> "Advice":
        first, last = (reviewer.outings[-1][end].recorded_at for end in (0, -1))
        return Advice(reviewer.person, reviewer.context.id, first, last, items)


def _advice_text(item: LessonItem) -> str:
    return item.get("advice") or item.get("note") or item.get("drill") or ""


def _as_given(layout: Layout, items: list[LessonItem]) -> list[GivenAdvice]:
    """Convert lesson items to `GivenAdvice`, dropping those whose segment is not on the current layout."""
    return [
        GivenAdvice(segment, item.get("cause"), _advice_text(item), item.get("fact"), item.get("change"))
        for item in items
        if (segment := present_segment(layout, item))
    ]


def _with_unplaced(layout: Layout, items: list[LessonItem], outcomes: list[FollowUp]) -> list[FollowUp]:
    """Return one follow-up for each lesson item, in the order of `items`.

    `outcomes` covers only the items whose segment is on the current layout. Each other item gets a
    placeholder that says that it could not be followed up.
    """
    placed = iter(outcomes)
    return [
        next(placed)
        if present_segment(layout, item)
        else FollowUp(
            segment=item["segment"],
            cause=item.get("cause"),
            advice=_advice_text(item),
            gain=None,
            changed=False,
            text=f"The advice on {item['segment']} was given on an earlier layout, and cannot be placed on "
            "this one.",
        )
        for item in items
    ]


def _record(database: Database, advice: Advice, source: Source) -> None:
    """Store the advice served for an outing in `lessons`, replacing that source's earlier advice for it."""
    row = {"participant_id": advice.person, "context_id": advice.context, "source": source}
    wanted = {"person": advice.person, "context": advice.context, "since": advice.outing_started_at}
    with database.reading() as connection:
        stored = [old for old in connection.execute(_ADVICE_SINCE, wanted) if old.source == source]
    if any((old.given_at, old.items) == (advice.given_at, advice.items) for old in stored):
        return
    # The participant may have been erased since the answer was worked out.
    with suppress(IntegrityError), database.writing() as connection:
        replaced = [old.id for old in stored if old.given_at <= advice.given_at]
        connection.execute(lessons.delete().where(lessons.c.id.in_(replaced)))
        connection.execute(lessons.insert(), row | {"given_at": advice.given_at, "items": advice.items})


def _previous_advice(reviewer: Reviewer) -> Record | None:
    """Return the `lessons` row to follow up, among those dated between the starts of the last two outings.

    A coach's latest lesson is preferred. Otherwise it is the most recent advice that the service gave, with
    ties broken by the order of `Source`. The result is None if there is no such row.
    """
    before, now = (outing[0].recorded_at for outing in reviewer.outings[-2:])
    return max(
        (row for row in reviewer.told_since(before) if row.given_at < now),
        key=lambda row: (row.source == Source.LESSON, row.given_at, -list(Source).index(row.source)),
        default=None,
    )


# The debrief


@dataclass(frozen=True)
class ServedDebrief:
    rendered: bytes  # the JSON response, complete except for the field `stale`
    advice: Advice
    is_latest: bool  # the participant has no later trial in the context


class ServedDebriefs(SharedCache[ServedDebrief]):
    """One process's cache of rendered debriefs, keyed by the request and the domain's data revisions."""

    def __init__(self) -> None:
        super().__init__(_CACHED_DEBRIEFS)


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
# A fingerprint of the domain's data, for the cache key. Ids are never reused and every change raises a
# revision, so this row changes whenever any debrief in the domain could.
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
    stale = await wait_until_fresh(
        services, domain, participant, query.model, query.until, query.wait, query.context
    )
    if (state := await database.first(_STATE, domain=domain)) is None:
        raise no_domain(domain)
    cache = services.part(ServedDebriefs)
    key = (domain, participant, query.model_dump_json(exclude={"wait"}), str(caller.participants), *state)
    if (served := cache.find(key)) is not None:
        return served, stale

    has_model = query.model or state.current_version
    subject = await find_ranking_model(services, caller, domain, participant, query) if has_model else None
    served = await services.compute(
        lambda: _debrief(Reviewer(services, caller, domain, participant, query, subject), participant)
    )
    if await database.first(_STATE, domain=domain) == state:
        cache.keep(key, served)
    if served.is_latest:
        is_variant = query.against or query.condition or query.model or query.until
        afterwards.add_task(
            _record, database, served.advice, Source.VARIANT if is_variant else Source.DEBRIEF
        )
    return served, stale


def _debrief(reviewer: Reviewer, participant: str) -> ServedDebrief:
    """Compute and render the debrief of the latest outing, with the follow-up of the previous advice."""
    spec, query, layout = reviewer.spec, reviewer.query, reviewer.layout
    now = reviewer.latest(
        reviewer.fit(query.until), spec.read_conditions(by_name("condition", query.condition))
    )
    before, told, given, source = None, None, None, None
    if len(reviewer.outings) > 1:
        told = _previous_advice(reviewer)
        before = reviewer.previous(with_priority=told is None)
        given = _as_given(layout, told.items) if told else None
        source = "reconstructed" if told is None else told.source.replace(Source.VARIANT, Source.DEBRIEF)
    causes = {fault.cause for fault in (*now.faults, *now.chosen)} - {None}
    drills = suggested_drills(reviewer.services, reviewer.domain, causes, query.until, reviewer.peers.own)
    elsewhere = reviewer.other_contexts() if now.focus else {}
    answer = debrief(reviewer.history, now, before, elsewhere, given, drills)
    if told:
        answer.follow_up = _with_unplaced(layout, told.items, answer.follow_up)

    sets = comparable_sets(spec, now.selection.outing)
    heading = DebriefHeading(
        participant=participant,
        context=query.context,
        model=reviewer.subject.version if reviewer.subject else None,
        outings=[
            OutingSpan(started_at=run[0].recorded_at, ended_at=run[-1].recorded_at, trials=len(run))
            for run in reviewer.outings
        ],
        condition_sets=[
            ConditionSet(conditions=distinct, trials=len(members))
            for members, distinct in zip(sets, distinguishing_conditions(spec, sets), strict=True)
        ],
        advice_source=source,
    )
    items = [
        lesson_item(layout, **vars(as_given(item)), drill=with_best_drill(now, item, drills).drill)
        for item in now.focus
    ]
    return ServedDebrief(
        render(vars(heading) | vars(answer)), Advice.about(reviewer, items), reviewer.is_latest
    )


# The brief


async def serve_brief(
    services: Services, caller: Caller, domain: str, participant: str, asked: BriefQuery
) -> bytes:
    """Return the brief as JSON. Its cue is stored first, so that the next brief can keep the same cue."""
    stale = await wait_until_fresh(services, domain, participant, None, None, asked.wait, asked.context)
    query = DebriefQuery(context=asked.context)
    subject = await find_ranking_model(services, caller, domain, participant, query)
    return await services.compute(
        lambda: _brief(Reviewer(services, caller, domain, participant, query, subject), participant, stale)
    )


def _brief(reviewer: Reviewer, participant: str, stale: bool) -> bytes:
    """Choose and store the cue for the next trial, and return the brief as JSON within `MAX_BRIEF_BYTES`."""
    services, subject, fit = reviewer.services, reviewer.subject, reviewer.fit(None)
    # The cue is for the next trial, so review only the trials in the same conditions as the latest one.
    now = reviewer.latest(fit, named_conditions(reviewer.spec, reviewer.history[-1].conditions))
    told = reviewer.told_since(reviewer.outings[-2:][0][0].recorded_at)
    held = None
    for item in next((row.items for row in told if row.source == Source.BRIEF), []):
        stored = {field.name: item[field.name] for field in fields(Cue)}
        if segment := present_segment(reviewer.layout, item):
            held = replace(Cue(**stored), segment=segment)
    cue = next_cue(held, now)
    items = [lesson_item(reviewer.layout, **vars(cue))] if cue else []
    _record(services.database, Advice.about(reviewer, items), Source.BRIEF)

    summary = [result_of(now, reviewer.history)]
    summary += [
        item.why for item in now.focus if cue and (item.segment, item.cause) == (cue.segment, cue.cause)
    ]
    known = skill(model_of(services, subject), fit) if subject and fit else None
    answer = BriefAnswer(
        participant=participant,
        context=reviewer.query.context,
        model=subject.version if subject else None,
        stale=stale,
        cue=cue.advice if cue else None,
        segment=cue.segment if cue else None,
        cause=cue.cause if cue else None,
        summary=" ".join(summary),
        cautions=[*(cue.cautions if cue else []), *([now.withheld] if now.withheld else [])],
        priority=now.priority,
        skill=known
        and BriefSkill(
            percentile=known.percentile,
            subskills={name: own.score for name, own in known.subskills.items() if own.score},
        ),
    )
    # Only a spec with many long names comes near the limit. The highest scores matter least to a coach.
    while len(rendered := render(answer)) > MAX_BRIEF_BYTES and answer.skill and answer.skill.subskills:
        scores = answer.skill.subskills
        del scores[max(scores, key=lambda name: scores[name].value)]
    return rendered
