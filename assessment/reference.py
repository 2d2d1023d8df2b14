"""Chooses the trials that an answer reviews, and the reference that they are compared with.

This module holds the only definitions of an outing, the usual conditions and the expert. It chooses by
dates, metrics and conditions, never channels, so the service can choose trials first and load only those. The
debrief and the trial comparison both start here, and pass what was chosen to `assessment.advice` and
`assessment.segments`.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise
from math import ceil, inf
from statistics import fmean, median
from typing import Literal

import numpy as np

from assessment.records import NotReadyError, RefusedError, TrialRecord
from assessment.statistics import Sample
from sports.facts import stacked
from sports.signals import Array, average
from sports.spec import DISTANCE, DURATION, TIME, Conditions, DomainSpec

Trials = Sequence[TrialRecord]
"""One participant's trials in one context, oldest first."""
People = Mapping[int, Trials]
Against = Literal["expert", "best", "other"]

BREAK = timedelta(minutes=45)
"""Ends an outing. It is longer than a pit stop or a rest between sets, and shorter than the wait between
two sessions of one day."""
OFF_THE_PACE = 0.025
"""Racers vary by under 1% from lap to lap. Those who vary more, or have few laps, are given more room."""
OTHER_DAY = 0.04
"""A difference in pace above this share is put down to the conditions, if there is a reason to."""
EXPERT_SHARE = 0.15
REFERENCE_TRIALS = 20
"""The most trials in an expert reference. Each expert has an equal allowance."""
MAX_OUTING_TRIALS = 200
RATED_PEOPLE, RATED_TRIALS = 30, 6
"""The regression that estimates losses without a clock uses this many people, and trials of each."""
DRAWN = -1
"""The id of a synthetic expert trial, and the key of its participant."""


# Performance


def sign(spec: DomainSpec) -> int:
    """Return the factor that turns the performance measure so that higher is better."""
    return 1 if spec.performance.better == "higher" else -1


def values(spec: DomainSpec, trials: Trials) -> list[float]:
    """Return the performance of each trial that has one."""
    measure = spec.performance.metric
    return [trial.metrics[measure] for trial in trials if measure in trial.metrics]


def usual(spec: DomainSpec, trials: Trials) -> float | None:
    """Return the winsorised mean performance, which is the mean that every fact is given too."""
    return _winsorised_mean(tuple(known)) if (known := values(spec, trials)) else None


@lru_cache(maxsize=64)  # one debrief asks for the same few many times
def _winsorised_mean(known: tuple[float, ...]) -> float:
    return float(Sample.of(np.array(known)).mean)


def best_of(spec: DomainSpec, trials: Trials) -> TrialRecord | None:
    """Return the trial with the best performance, or None if none has a performance."""
    measure = spec.performance.metric
    rated = (trial for trial in trials if measure in trial.metrics)
    return max(rated, key=lambda trial: sign(spec) * trial.metrics[measure], default=None)


def is_timed(spec: DomainSpec) -> bool:
    """Return whether the segments' times add up to the performance."""
    return spec.performance.metric == DURATION


def is_race(spec: DomainSpec) -> bool:
    """Return whether the aim is to cover a distance in the least time."""
    return spec.axis == DISTANCE and is_timed(spec) and sign(spec) < 0


def slower(spec: DomainSpec, trials: Trials, than: Trials) -> float:
    """Return the share by which `trials` are slower in a race, or 0 if ordinary form explains it."""
    if not is_race(spec):
        return 0
    own, other = usual(spec, trials), usual(spec, than)
    share = own / other - 1 if own and other else 0
    return share if share > OTHER_DAY else 0


def on_pace(spec: DomainSpec, trials: Trials) -> list[TrialRecord]:
    """Return one participant's trials, without those in a race that are far off their own pace.

    The pace is read from their quickest third, which holds even if most laps were spent cooling tyres.
    """
    if not (is_race(spec) and trials):
        return list(trials)
    times = sorted(values(spec, trials))
    pace = times[(len(times) - 1) // 3]
    room = OFF_THE_PACE * pace
    limit = pace + room * 2 / len(times) + min(max(3 * (pace - times[0]), room), 2 * room)
    return [trial for trial in trials if trial.metrics[DURATION] <= limit]


# Outings and conditions


def outings(trials: Trials) -> list[list[TrialRecord]]:
    """Split one participant's trials in one context at every long break."""
    runs = [list(trials[:1])] if trials else []
    for before, trial in pairwise(trials):
        idle = trial.recorded_at - before.recorded_at - timedelta(seconds=before.metrics.get(DURATION, 0))
        if idle > BREAK:
            runs.append([])
        runs[-1].append(trial)
    return runs


def outing_numbers(trials: Trials) -> dict[int, int]:
    """Number one participant's outings in any contexts from 1, and return each trial's number by its id."""
    by_context = defaultdict(list)
    for trial in trials:
        by_context[trial.context].append(trial)
    runs = sorted(
        (run for own in by_context.values() for run in outings(own)), key=lambda run: run[0].recorded_at
    )
    return {trial.id: number for number, run in enumerate(runs, 1) for trial in run}


def usual_conditions(spec: DomainSpec) -> Conditions:
    """Return the value that each named condition has when a trial does not declare it: its first."""
    return {name: condition.values[0] for name, condition in spec.conditions.items() if condition.values}


def named_conditions(spec: DomainSpec, declared: Conditions) -> Conditions:
    """Return every named condition's value, declared or usual. Trials are comparable if these are equal."""
    return {name: declared.get(name, value) for name, value in usual_conditions(spec).items()}


def unlike(spec: DomainSpec, one: TrialRecord, other: TrialRecord) -> list[str]:
    """Return the named conditions in which two trials differ."""
    if one.conditions == other.conditions:
        return []
    first, second = named_conditions(spec, one.conditions), named_conditions(spec, other.conditions)
    return [name for name in first if first[name] != second[name]]


def alike(spec: DomainSpec, trials: Trials, like: TrialRecord) -> list[TrialRecord]:
    """Return the trials that are comparable with `like`."""
    defaults = usual_conditions(spec).items()
    wanted = [(name, default, like.conditions.get(name, default)) for name, default in defaults]
    return [
        trial
        for trial in trials
        if trial.conditions == like.conditions
        or all(trial.conditions.get(name, default) == value for name, default, value in wanted)
    ]


def comparable_sets(spec: DomainSpec, trials: Trials) -> list[list[TrialRecord]]:
    """Group trials by their named conditions.

    The set with the most trials on the pace comes first, and of two that tie the later.
    """
    groups = defaultdict(list)
    for trial in trials:
        groups[tuple(named_conditions(spec, trial.conditions).values())].append(trial)
    return sorted(
        groups.values(), key=lambda group: (len(on_pace(spec, group)), group[-1].recorded_at), reverse=True
    )


def distinguishing_conditions(spec: DomainSpec, sets: Sequence[Trials]) -> list[Conditions]:
    """Return each comparable set's values of the named conditions in which the sets differ."""
    names = {name for trials in sets for name in unlike(spec, trials[0], sets[0][0])}
    every = (named_conditions(spec, trials[0].conditions) for trials in sets)
    return [{name: value for name, value in own.items() if name in names} for own in every]


def in_words(conditions: Conditions) -> str:
    """Write conditions as a caller would ask for them, such as `surface=wet and tyre=soft`."""
    return " and ".join(f"{name}={value}" for name, value in conditions.items())


# The expert


@dataclass(frozen=True)
class SyntheticExpert:
    """One trial that stands for the expert where the real experts' trials are absent or private."""

    trial: TrialRecord  # with its channels, and the id DRAWN
    trials: int  # how many real trials it is the mean of, or 1 if a model drew it
    note: str


@dataclass(frozen=True)
class Others:
    """What one participant can be compared with in one context."""

    cohort: People = field(default_factory=dict)
    named: People = field(default_factory=dict)  # a model's experts, or the one person who was asked for
    synthetic: Callable[[TrialRecord], SyntheticExpert | None] | None = None  # for a trial's conditions
    private: bool = False  # the caller may not see these people, so only `synthetic` can be the expert


def everyones(people: People) -> list[TrialRecord]:
    """Return all these people's trials in one list."""
    return [trial for trials in people.values() for trial in trials]


def expert_count(people: int) -> int:
    """Return how many of a cohort are its experts: the best 15%, and at least two."""
    return max(ceil(EXPERT_SHARE * people), 2)


def typical(spec: DomainSpec, trials: Trials, like: TrialRecord, count: int) -> list[TrialRecord]:
    """Return a participant's latest trials on their pace, in the conditions of `like` if they have any."""
    return on_pace(spec, (alike(spec, trials, like) or trials)[-2 * max(count, spec.window) :])[-count:]


def level(spec: DomainSpec, trials: Trials) -> float:
    """Return the median performance, turned so that higher is better. It is -inf if there is none."""
    return sign(spec) * median(known) if (known := values(spec, trials)) else -inf


def ranked(spec: DomainSpec, people: People, like: TrialRecord) -> People:
    """Return each participant's typical trials, with the best participant first."""
    chosen = {person: typical(spec, trials, like, spec.window) for person, trials in people.items()}
    return dict(sorted(chosen.items(), key=lambda item: (-level(spec, item[1]), item[0])))


def leading(people: People, count: int) -> People:
    """Return the first `count` participants, each with their allowance of latest trials."""
    first = list(people)[: min(count, REFERENCE_TRIALS)]
    return {person: people[person][-(REFERENCE_TRIALS // len(first)) :] for person in first}


def experts(spec: DomainSpec, others: Others, like: TrialRecord) -> People | SyntheticExpert:
    """Return the expert for trials in the conditions of `like`. It is empty if there is none.

    The experts are those whom a model names, or else the best of the cohort, though never its slower half.
    Anyone who has met the same conditions is preferred to all who have not.
    """
    if others.synthetic and (synthetic := others.synthetic(like)):
        return synthetic
    for same_conditions in () if others.private else (True, False):
        for people, named in ((others.named, True), (others.cohort, False)):
            candidates = {
                person: trials
                for person, trials in people.items()
                if (named or values(spec, trials)) and (not same_conditions or alike(spec, trials, like))
            }
            if count := len(candidates):
                count = count if named else min(expert_count(count), ceil(count / 2))
                return leading(ranked(spec, candidates, like), count)
    return {}


def no_expert(spec: DomainSpec, others: Others) -> NotReadyError:
    """Return the refusal for a caller who asked for an expert where there is none."""
    who = "several other people in the same conditions" if others.private else "someone else"
    return NotReadyError(
        f"There is no expert in this context: that needs trials with a {spec.performance.metric} from {who}. "
        "Use against=best."
    )


# The selection for a debrief


@dataclass(frozen=True)
class GivenAdvice:
    """One item of what a participant was told, on which their next debrief follows up."""

    segment: str  # its name in the present layout
    cause: str | None
    advice: str
    fact: str | None = None
    change: float | None = None  # the step that was asked for, signed, in the fact's unit


@dataclass(frozen=True)
class Selection:
    """The trials that one debrief rests on."""

    against: Against
    outing: Trials
    used: Trials  # those of the outing that are reviewed: comparable, and on the pace
    reference: People  # against `best`, the participant's own trials
    rated: People  # for the regression where performance is not timed. The participant's key is 0
    notes: list[str]
    reference_trials: int  # how many trials stand behind the reference, which may be their mean

    @property
    def trials(self) -> list[TrialRecord]:
        return [*self.outing, *everyones(self.reference), *everyones(self.rated)]

    def loaded(self, load: Callable[[Trials], Trials]) -> "Selection":
        """Return the same selection, with each trial's channels filled in by `load`."""
        by_id = {trial.id: trial for trial in load(self.trials)}

        def filled(trials: Trials) -> Trials:
            return [by_id[trial.id] for trial in trials]

        return replace(
            self,
            outing=filled(self.outing),
            used=filled(self.used),
            reference={person: filled(trials) for person, trials in self.reference.items()},
            rated={person: filled(trials) for person, trials in self.rated.items()},
        )


def select_trials(
    spec: DomainSpec,
    history: Trials,
    others: Others,
    against: Against | None,
    conditions: Conditions | None = None,
) -> Selection:
    """Choose the trials to review in the last outing of `history`, and their reference.

    The largest comparable set is reviewed, among those that have the given `conditions`. Without `against`,
    the reference is the expert where that comparison is fair, and otherwise the participant's own best.
    """
    *earlier, outing = outings(history)
    outing = outing[-MAX_OUTING_TRIALS:]
    comparable, notes = _reviewed_set(spec, outing, conditions or {})
    used = on_pace(spec, comparable)
    like = used[-1]
    if slow := len(comparable) - len(used):
        notes.append(f"Losses leave out {_counted(spec, slow)} well off the pace of the rest.")
    last_time = next((same for run in earlier[::-1] if (same := on_pace(spec, alike(spec, run, like)))), [])
    if other_day := slower(spec, used, last_time):
        notes.append(
            f"This outing was {other_day:.0%} slower than the last, which is more likely the conditions than "
            "the person. Declare them, to be compared with others who met the same."
        )

    reference: People = {}
    synthetic = None
    if against == "other":
        reference = ranked(spec, others.named, like)
    elif against != "best":
        found = experts(spec, others, like)
        synthetic = found if isinstance(found, SyntheticExpert) else None
        reference = {DRAWN: [found.trial]} if isinstance(found, SyntheticExpert) else found
    theirs = everyones(reference)
    differing = " and ".join(sorted({name for trial in theirs for name in unlike(spec, trial, like)}))
    if against is None:
        unfair = (other_day or differing) and slower(spec, used, theirs)
        against = "expert" if theirs and not unfair and not slower(spec, theirs, used) else "best"
        if unfair and differing:
            notes.append(f"No expert has met the same {differing}.")

    if against == "best":
        reference, synthetic = {0: [*([] if other_day else last_time[-spec.window :]), *comparable]}, None
    elif not theirs:
        raise no_expert(spec, others)
    elif synthetic:
        notes.append(synthetic.note)
    elif differing:
        notes.append(f"The reference had another {differing}, and its losses include that.")
    rated = {} if is_timed(spec) else _rated_trials(spec, history, others.cohort)
    count = synthetic.trials if synthetic else len(everyones(reference))
    return Selection(against, outing, used, reference, rated, notes, count)


def _reviewed_set(spec: DomainSpec, outing: Trials, asked: Conditions) -> tuple[Trials, list[str]]:
    """Return the largest comparable set that has the asked conditions, and a note on what it leaves out."""
    if numeric := sorted(asked.keys() - usual_conditions(spec).keys()):
        raise RefusedError(f"{numeric[0]} is a number. Only a condition with named values can choose trials.")
    sets = comparable_sets(spec, outing)
    for trials, distinct in zip(sets, distinguishing_conditions(spec, sets), strict=True):
        if asked.items() <= named_conditions(spec, trials[0].conditions).items():
            if len(sets) == 1:
                return trials, []
            return trials, [
                f"This reviews the {_counted(spec, len(trials))} with {in_words(distinct)}. "
                f"Losses leave out {_counted(spec, len(outing) - len(trials))} in other conditions."
            ]
    met = {in_words({name: named_conditions(spec, s[0].conditions)[name] for name in asked}) for s in sets}
    raise NotReadyError(
        f"This outing has no {spec.display.trial} with {in_words(asked)}. It has: {', '.join(sorted(met))}."
    )


def _rated_trials(spec: DomainSpec, history: Trials, cohort: People) -> People:
    """Return the latest trials that have a performance. The fewer the others, the more are the person's."""

    def rated(trials: Trials, count: int) -> Trials:
        return [trial for trial in trials if spec.performance.metric in trial.metrics][-count:]

    people = {person: kept for person, trials in cohort.items() if (kept := rated(trials, RATED_TRIALS))}
    latest = sorted(people, key=lambda person: people[person][-1].id)[-RATED_PEOPLE:]
    own = rated(history, max(RATED_TRIALS, RATED_TRIALS * (RATED_PEOPLE - 4 * len(latest))))
    return {person: people[person] for person in latest} | ({0: own} if own else {})


def _counted(spec: DomainSpec, count: int) -> str:
    return f"{count} {spec.display.trial}{'s' * (count != 1)}"


MIN_POOLED = 3
"""The fewest people, other than the caller's own, whose mean a caller may see."""


@dataclass(frozen=True)
class ExpertPool:
    """The expert for a caller who may not see other people's trials.

    A mean over whichever trials are best today gives a trial away: ask before and after one upload, and
    subtract. So such a caller's expert is the mean of a *pool*, a fixed set of trials from several people,
    and no trial is ever in two pools. Each trial then appears in exactly one sum, beside those of at least
    two other people whom the caller cannot see, and no combination of answers can isolate it.

    The service records the pools. `choose_pool` chooses them and `pooled_expert` reduces one to a single
    synthetic trial, so that no median, spread or extreme of its members reaches the diagnosis.
    """

    people: People
    newest_trial: int  # the highest id among the trials that it was chosen from
    recorded: bool

    def without(self, own: frozenset[int]) -> People:
        """Return its members other than the caller's own people."""
        return {person: trials for person, trials in self.people.items() if person not in own}


def choose_pool(
    spec: DomainSpec,
    cohort: People,
    pools: Sequence[ExpertPool],
    spent: Container[int],
    like: TrialRecord,
    own: frozenset[int],
) -> ExpertPool | None:
    """Return the best pool that has enough people outside `own`. It may be a new one.

    A new pool takes no trial whose id is `spent`, and nobody from the cohort's slower half unless the
    cohort is too small. Once there is a usable pool, only trials that were uploaded after it can make a
    new one, so that asking again changes nothing.
    """

    def best_people(people: People, at_least: int) -> People:
        order = ranked(spec, {person: trials for person, trials in people.items() if trials}, like)
        outsiders = [rank for rank, person in enumerate(order, 1) if person not in own]
        # With one more than the minimum, a pool serves its own members too.
        count = max(at_least, MIN_POOLED + 1, *outsiders[:MIN_POOLED])
        return dict(list(order.items())[:count])

    def is_usable(pool: ExpertPool) -> bool:
        return len(pool.without(own)) >= MIN_POOLED

    since = max((pool.newest_trial for pool in pools if is_usable(pool)), default=0)
    rated = {
        person: [t for t in alike(spec, trials, like) if values(spec, [t])]
        for person, trials in cohort.items()
    }
    fresh = {
        person: [trial for trial in rated[person] if trial.id > since and trial.id not in spent]
        for person in best_people(rated, len(rated) // 2)
    }
    if members := best_people(fresh, expert_count(len(rated))):
        newest = max(trial.id for trial in everyones(cohort))
        pools = [*pools, ExpertPool(leading(members, len(members)), newest, recorded=False)]
    return max(
        filter(is_usable, pools),
        key=lambda pool: fmean(level(spec, trials) for trials in pool.people.values()),
        default=None,
    )


def pooled_expert(spec: DomainSpec, people: People, like: TrialRecord) -> SyntheticExpert:
    """Return the mean trial of these people, who weigh equally.

    A metric, or a place in a channel, that too few of them have is left out.
    """
    trials = everyones(people)
    owners = np.repeat(list(people), [len(own) for own in people.values()])

    def mean(rows: Array) -> Array:
        by_person = np.array([average(rows[owners == person]) for person in people])
        return np.where(np.isfinite(by_person).sum(0) >= MIN_POOLED, average(by_person), np.nan)

    names = sorted({name for trial in trials for name in trial.metrics})
    means = mean(np.array([[trial.metrics.get(name, np.nan) for name in names] for trial in trials]))
    metrics = {name: value for name, value in zip(names, means.tolist(), strict=True) if np.isfinite(value)}
    channels = {}
    for name, rows in stacked([trial.aligned for trial in trials]).items():
        trace = mean(np.diff(rows) if name == TIME else rows)
        if not (known := np.flatnonzero(np.isfinite(trace))).size:
            continue
        if name == TIME:
            trace = np.r_[0, np.interp(np.arange(len(trace)), known, trace[known]).cumsum()]
            trace *= metrics.get(DURATION, trace[-1]) / trace[-1]
        elif spec.display.sequence and (top := np.nanmax(trace)) > 0:
            # Peaks come at slightly different moments, so their mean trace is flatter than any of them.
            trace *= mean(np.fmax.reduce(rows, 1, keepdims=True))[0] / top
        channels[name] = trace
    note = f"The expert is the mean of {len(people)} people, and is smoother than a real trial."
    return SyntheticExpert(
        TrialRecord(DRAWN, 0, like.recorded_at, channels, metrics, like.conditions), len(trials), note
    )
