"""Collects pupils' consecutive outings and the lessons between them, for `assessment.effects` to analyse.

Effects are computed on request from stored trials and lessons alone, so they change only with the data. The
slow step, comparing two outings, is cached under a key that includes all of its inputs.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, func, select, true

from app.domains.service import Domain, find_domain
from app.lessons.schemas import EffectsAnswer, EffectsQuery, NamedEffect
from app.models.service import Library
from app.services import Services, SharedCache
from app.skill.references import CONTEXTS, LISTED, list_own, list_trials, recorded_by, with_channels
from app.storage.database import Record
from app.storage.tables import Source, contexts, lessons, participants, trials
from app.trials.courses import no_context
from assessment.advice.follow_up import present_segment
from assessment.advice.losses import Regression, find_costs
from assessment.advice.schemas import ProvenDrill
from assessment.effects import MIN_PUPILS, Change, Pair, Taught, find_effects, proven_drills
from assessment.reference import Trials, all_trials, is_timed, outings, values
from sports.formats.decoding import listing

MAX_LESSONS = 1000
"""Effects are estimated from at most this many of a domain's latest lessons."""
UNTAUGHT_PEOPLE = 50
"""The number of people with no lesson in a context whose outings are added to its control group."""
# How many of a context's earliest trials form its baseline, which later uploads therefore do not change.
_ANCHOR_TRIALS, _RATED_TRIALS = 6, 300
_CACHED = 50_000
_NOT_RANDOM = (
    "Lessons were not assigned at random. These figures allow for regression to the mean, ordinary learning "
    "and conditions, but not for whatever else made a coach choose that pupil, segment or drill."
)

Compared = tuple[datetime, datetime, Change]  # when each of two outings began, and what changed


class ComparedOutings(SharedCache[Any]):
    """An in-memory cache of the comparisons between each pupil's consecutive outings."""

    def __init__(self) -> None:
        super().__init__(_CACHED)


def school_effects(services: Services, name: str, query: EffectsQuery) -> EffectsAnswer:
    """Estimate the effect of a domain's lessons, grouped by drill, coach or cause, for the API's answer."""
    with services.database.reading() as connection:
        domain = find_domain(connection, name)
        named = select(contexts.c.id).filter_by(domain_id=domain.id, name=query.context)
        if (context := connection.scalar(named)) is None and query.context:
            raise no_context(query.context)
        given = _latest_lessons(connection, domain, query.until, context)
    pairs = _pairs(services, domain, given, query.until)
    effects = find_effects(pairs, attrgetter(query.by))
    notes = [_NOT_RANDOM]
    if not is_timed(domain.spec):
        notes.append("No clock gives these gains. They are estimated from how the facts go with the measure.")
    if any(effect.participants < MIN_PUPILS for effect in effects.values()):
        notes.append(f"No effect is called clear on fewer than {MIN_PUPILS} pupils.")
    taught = {getattr(row, query.by, None) or item.get(query.by) for row in given for item in row.items}
    notes += _why_not_listed({name for name in taught if name} - effects.keys(), pairs, query.by)
    return EffectsAnswer(
        by=query.by,
        unit=domain.spec.metric(domain.spec.performance.metric).unit,
        items=[NamedEffect(name=name, **dict(effect)) for name, effect in effects.items()],
        notes=notes,
    )


def _why_not_listed(names: set[str], pairs: Sequence[Pair], by: str) -> list[str]:
    """Return notes that list the drills, coaches or causes whose effect could not be measured, by reason."""
    paired, alone = set(), set()
    for pair in pairs:
        for segment in {item.segment for item in pair.taught}:
            together = {getattr(item, by) for item in pair.taught if item.segment == segment} - {None}
            paired |= together
            alone |= together if len(together) == 1 else set()
    confounded = (names & paired) - alone
    reasons = {
        "no lesson has an outing before it and one after it on the present course": names - paired,
        f"another {by} was always named for the same segment between the same outings": confounded,
        "there are too few untaught segments or outings to compare with": names & alone,
    }
    return [f"Not listed, because {why}: {listing(sorted(left))}." for why, left in reasons.items() if left]


def suggested_drills(
    services: Services,
    domain: Domain,
    causes: Collection[str | None],
    until: datetime | None,
    own: frozenset[int] | None,
) -> dict[str, ProvenDrill]:
    """Return the drill with the best measured effect for each cause, for a debrief to recommend.

    The result is empty if no drill for one of `causes` has enough pupils. A key that is limited to the
    participants `own` gets rounded figures from other people's lessons alone, so that it cannot shift a
    figure with its own uploads to defeat the rounding.
    """
    with services.database.reading() as connection:
        given = _latest_lessons(connection, domain, until) if causes else []
    pupils = defaultdict(set)
    for row in given:
        for item in row.items:
            if item.get("cause") in causes and item.get("drill"):
                pupils[item["cause"], item["drill"]].add(row.participant_id)
    if max(map(len, pupils.values()), default=0) < MIN_PUPILS:
        return {}
    pairs = [pair for pair in _pairs(services, domain, given, until) if pair.pupil not in (own or ())]
    return proven_drills(domain.spec, pairs, rounded=own is not None)


def _latest_lessons(
    connection: Connection, domain: Domain, until: datetime | None, context: int | None = None
) -> Sequence[Record]:
    wanted = select(lessons).join(contexts).where(contexts.c.domain_id == domain.id)
    wanted = wanted.where(
        lessons.c.source == Source.LESSON,
        lessons.c.given_at <= until if until else true(),
        lessons.c.context_id == context if context else true(),
    )
    latest = wanted.order_by(lessons.c.given_at.desc(), lessons.c.id.desc()).limit(MAX_LESSONS)
    return connection.execute(latest).all()


def _pairs(services: Services, domain: Domain, given: Sequence[Record], until: datetime | None) -> list[Pair]:
    """Return the pairs of consecutive outings in every context that has one of the lessons `given`."""
    told: dict[int, dict[int, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for row in given:
        told[row.context_id][row.participant_id].append(row)
    with services.database.reading() as connection:
        places = connection.execute(CONTEXTS.where(contexts.c.id.in_(told)).order_by(contexts.c.id)).all()
    # What was taught before the oldest of these lessons is not known here, so it must not pass for a control.
    since = given[-1].given_at if len(given) == MAX_LESSONS else None
    return [
        pair
        for place in places
        for pair in _School(services, domain, place, until).pairs(told[place.id], since)
    ]


class _School:
    """Builds the pairs of consecutive outings in one context, from trials recorded up to `until`."""

    def __init__(self, services: Services, domain: Domain, context: Record, until: datetime | None) -> None:
        self.database, self.spec, self.context, self.until = services.database, domain.spec, context, until
        self.cache, self.load = services.part(ComparedOutings), partial(with_channels, services)
        self.layout = services.part(Library).context(context.layout_id, context.revision).layout
        here = trials.c.context_id == context.id, trials.c.counts, recorded_by(until)
        first = select(trials.c.id).where(*here).order_by(trials.c.recorded_at, trials.c.id)
        first = first.limit(_ANCHOR_TRIALS if is_timed(self.spec) else _RATED_TRIALS)
        latest = func.max(trials.c.recorded_at).label("latest")
        people = select(*participants.c["id", "revision"], latest).join(trials).where(*here)
        with self.database.reading() as connection:
            self.first = list_trials(connection, LISTED.where(trials.c.id.in_(first)), context.id)
            self.people = connection.execute(
                people.group_by(participants.c.id).order_by(latest.desc(), participants.c.id)
            ).all()
        chosen = tuple((p, t.id, *values(self.spec, [t])) for p, own in self.first.items() for t in own)
        self.inputs = hash((context.layout_id, context.revision, self.spec.model_dump_json(), chosen))

    def pairs(self, told: dict[int, list[Record]], since: datetime | None) -> Iterator[Pair]:
        """Yield each pair of a participant's consecutive outings, with what was taught between the two.

        `told` holds the lessons by participant id. Some recent participants with no lessons are included as
        controls. With `since`, only the pairs that start after that time are yielded.
        """
        names, version = [segment.name for segment in self.layout.segments], self.layout.version
        others = [person for person in self.people if person.id not in told][:UNTAUGHT_PEOPLE]
        for person in [*(person for person in self.people if person.id in told), *others]:
            for start, end, change in self.cache.get(
                (self.inputs, *person), partial(self._compare, person.id)
            ):
                given = [
                    (row, item, present_segment(self.layout, item, version))
                    for row in told.get(person.id, ())
                    if start <= row.given_at < end
                    for item in row.items
                ]
                taught = [
                    Taught(row.id, names.index(segment), row.coach, item.get("cause"), item.get("drill"))
                    for row, item, segment in given
                    if segment
                ]
                # If a lesson's segment is not on today's layout, it is unknown which segments were untaught.
                if len(taught) == len(given) and (not since or start > since):
                    yield Pair(person.id, self.context.id, change, taught)

    def _compare(self, person: int) -> list[Compared]:
        with self.database.reading() as connection:
            runs = outings(list_own(connection, self.context.id, person, self.until))
        load, compared = self.load, []

        def change(before: Trials, after: Trials) -> Change:
            return Change.between(self.spec, self.layout, (load(before), load(after)), *self._baseline)

        for before, after in pairwise(runs):
            listed = repr([(t.id, t.recorded_at, t.metrics, t.conditions) for t in (*before, *after)])
            found = self.cache.get((self.inputs, hash(listed)), partial(change, before, after))
            compared.append((before[0].recorded_at, after[0].recorded_at, found))
        return compared

    @cached_property
    def _baseline(self) -> tuple[Trials, Regression | None]:
        """Return the reference trials for measuring each segment's loss, and a regression or None.

        The reference trials are the context's earliest. The regression converts differences from them into
        lost performance, and is None in a timed sport, where the loss is simply time.
        """
        load, spec = self.load, self.spec
        anchor = load(sorted(all_trials(self.first), key=lambda t: (t.recorded_at, t.id))[:_ANCHOR_TRIALS])
        if is_timed(spec):
            return anchor, None
        rated = {p: [t for t in own if values(spec, [t])] for p, own in sorted(self.first.items())}
        rated = {p: list(load(own)) for p, own in rated.items() if own}
        return anchor, find_costs(spec, self.layout, anchor, rated).regression
