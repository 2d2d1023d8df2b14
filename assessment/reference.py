"""Chooses the trials that an answer reviews, and the reference that they are compared with.

This module holds the only definitions of an outing, the default conditions and the expert. It chooses by
dates, metrics and conditions, never by channels, so that the service can choose trials first and load the
channels of only those. The debrief and the trial comparison both start here, and pass the chosen trials to
`assessment.advice` and `assessment.segments`.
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
"""An idle time longer than this between two trials starts a new outing.

It is longer than a pit stop or a rest between sets, and shorter than the wait between two sessions of a day.
"""
OFF_THE_PACE = 0.025
"""The base margin, as a fraction of a driver's own lap time, beyond which a slow lap is left out.

Racers vary by under 1% from lap to lap. `on_pace` widens the margin for those who vary more or have few laps.
"""
OTHER_DAY = 0.04
"""A relative difference in lap time above this is too large for ordinary form, and suggests other conditions.
"""
EXPERT_SHARE = 0.15
REFERENCE_TRIALS = 20
"""The maximum number of trials in an expert reference. It is divided equally among the experts."""
MAX_OUTING_TRIALS = 200
RATED_PEOPLE, RATED_TRIALS = 30, 6
"""How many other participants, and trials of each, the loss regression uses if performance is not a time."""
DRAWN = -1
"""The trial id, and the participant id, of a synthetic expert trial (a model's prediction or a mean)."""


# Performance


def sign(spec: DomainSpec) -> int:
    """Return 1 if a higher value of the performance measure is better, and -1 if a lower one is."""
    return 1 if spec.performance.better == "higher" else -1


def values(spec: DomainSpec, trials: Trials) -> list[float]:
    """Return the performance measure's value in each trial, skipping trials that lack it."""
    measure = spec.performance.metric
    return [trial.metrics[measure] for trial in trials if measure in trial.metrics]


def usual(spec: DomainSpec, trials: Trials) -> float | None:
    """Return the trials' winsorised mean performance, or None if no trial has a performance value."""
    return _winsorised_mean(tuple(known)) if (known := values(spec, trials)) else None


@lru_cache(maxsize=64)  # one debrief asks for the same few means many times
def _winsorised_mean(known: tuple[float, ...]) -> float:
    return float(Sample.of(np.array(known)).mean)


def best_of(spec: DomainSpec, trials: Trials) -> TrialRecord | None:
    """Return the trial with the best performance, or None if none has a performance."""
    measure = spec.performance.metric
    rated = (trial for trial in trials if measure in trial.metrics)
    return max(rated, key=lambda trial: sign(spec) * trial.metrics[measure], default=None)


def is_timed(spec: DomainSpec) -> bool:
    """Return whether the performance measure is the trial's duration, and so a sum of segment times."""
    return spec.performance.metric == DURATION


def is_race(spec: DomainSpec) -> bool:
    """Return whether the aim is to cover a distance in the least time."""
    return spec.axis == DISTANCE and is_timed(spec) and sign(spec) < 0


def slower(spec: DomainSpec, trials: Trials, than: Trials) -> float:
    """Return the fraction by which the mean lap time of `trials` exceeds that of the trials `than`.

    The result is 0 if that fraction is at most `OTHER_DAY`, or if the sport is not a race.
    """
    if not is_race(spec):
        return 0
    own, other = usual(spec, trials), usual(spec, than)
    share = own / other - 1 if own and other else 0
    return share if share > OTHER_DAY else 0


def on_pace(spec: DomainSpec, trials: Trials) -> list[TrialRecord]:
    """Return one participant's trials without the laps that are much slower than their own normal lap time.

    The normal time is the lap time one third of the way from quickest to slowest, which is still a proper lap
    if most laps were slow cool-down laps. If the sport is not a race, every trial is returned.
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
    """Split one participant's trials in one context into outings, at every pause longer than `BREAK`."""
    runs = [list(trials[:1])] if trials else []
    for before, trial in pairwise(trials):
        idle = trial.recorded_at - before.recorded_at - timedelta(seconds=before.metrics.get(DURATION, 0))
        if idle > BREAK:
            runs.append([])
        runs[-1].append(trial)
    return runs


def outing_numbers(trials: Trials) -> dict[int, int]:
    """Map each trial's id to its outing's number, counting one participant's outings from 1 by start time.

    The trials may come from several contexts, whose outings share one numbering.
    """
    by_context = defaultdict(list)
    for trial in trials:
        by_context[trial.context].append(trial)
    runs = sorted(
        (run for own in by_context.values() for run in outings(own)), key=lambda run: run[0].recorded_at
    )
    return {trial.id: number for number, run in enumerate(runs, 1) for trial in run}


def usual_conditions(spec: DomainSpec) -> Conditions:
    """Return the default value of each categorical condition, which is the first that the spec lists."""
    return {name: condition.values[0] for name, condition in spec.conditions.items() if condition.values}


def named_conditions(spec: DomainSpec, declared: Conditions) -> Conditions:
    """Return the value of every categorical condition: the `declared` one, or else the spec's default.

    Two trials are comparable if these values are equal. Numeric conditions are ignored.
    """
    return {name: declared.get(name, value) for name, value in usual_conditions(spec).items()}


def unlike(spec: DomainSpec, one: TrialRecord, other: TrialRecord) -> list[str]:
    """Return the names of the categorical conditions, such as `surface`, in which two trials differ."""
    if one.conditions == other.conditions:
        return []
    first, second = named_conditions(spec, one.conditions), named_conditions(spec, other.conditions)
    return [name for name in first if first[name] != second[name]]


def alike(spec: DomainSpec, trials: Trials, like: TrialRecord) -> list[TrialRecord]:
    """Return the trials that have the same categorical conditions, such as `surface`, as the trial `like`."""
    defaults = usual_conditions(spec).items()
    wanted = [(name, default, like.conditions.get(name, default)) for name, default in defaults]
    return [
        trial
        for trial in trials
        if trial.conditions == like.conditions
        or all(trial.conditions.get(name, default) == value for name, default, value in wanted)
    ]


def comparable_sets(spec: DomainSpec, trials: Trials) -> list[list[TrialRecord]]:
    """Split trials into sets that have the same categorical conditions, and return the largest set first.

    A set's size does not count slow laps that `on_pace` drops. Of two equal sets, the more recent comes
    first.
    """
    groups = defaultdict(list)
    for trial in trials:
        groups[tuple(named_conditions(spec, trial.conditions).values())].append(trial)
    return sorted(
        groups.values(), key=lambda group: (len(on_pace(spec, group)), group[-1].recorded_at), reverse=True
    )


def distinguishing_conditions(spec: DomainSpec, sets: Sequence[Trials]) -> list[Conditions]:
    """Return each set of trials' values of the categorical conditions that vary between the sets."""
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
    trials: int  # how many real trials it is the mean of, or 1 if a model predicted it
    note: str


@dataclass(frozen=True)
class Others:
    """The candidates for the reference that one participant is compared with in one context."""

    cohort: People = field(default_factory=dict)
    named: People = field(default_factory=dict)  # a model's experts, or the one person who was asked for
    synthetic: Callable[[TrialRecord], SyntheticExpert | None] | None = None  # for a trial's conditions
    private: bool = False  # the caller may not see these people, so only `synthetic` can be the expert


def all_trials(people: People) -> list[TrialRecord]:
    """Flatten a mapping from participants to their trials into one list of trials."""
    return [trial for trials in people.values() for trial in trials]


def expert_count(people: int) -> int:
    """Return how many of a cohort are its experts: the best 15%, and at least two."""
    return max(ceil(EXPERT_SHARE * people), 2)


def typical(spec: DomainSpec, trials: Trials, like: TrialRecord, count: int) -> list[TrialRecord]:
    """Return up to `count` of a participant's latest trials, without unusually slow laps.

    Only trials in the same categorical conditions as the trial `like` are used, unless there are none.
    """
    return on_pace(spec, (alike(spec, trials, like) or trials)[-2 * max(count, spec.window) :])[-count:]


def level(spec: DomainSpec, trials: Trials) -> float:
    """Return the trials' median performance, signed so that higher is better, or -inf if they have none."""
    return sign(spec) * median(known) if (known := values(spec, trials)) else -inf


def ranked(spec: DomainSpec, people: People, like: TrialRecord) -> People:
    """Return each participant's recent representative trials, ordered by median performance, best first."""
    chosen = {person: typical(spec, trials, like, spec.window) for person, trials in people.items()}
    return dict(sorted(chosen.items(), key=lambda item: (-level(spec, item[1]), item[0])))


def leading(people: People, count: int) -> People:
    """Return the first `count` participants, each with an equal share of `REFERENCE_TRIALS` latest trials."""
    first = list(people)[: min(count, REFERENCE_TRIALS)]
    return {person: people[person][-(REFERENCE_TRIALS // len(first)) :] for person in first}


def experts(spec: DomainSpec, others: Others, like: TrialRecord) -> People | SyntheticExpert:
    """Return the expert reference for the conditions of the trial `like`, or an empty mapping if none exists.

    A synthetic expert is used if there is one. Otherwise the result holds the trials of the model's experts,
    or else of the cohort's best participants, never from its worse half. Candidates who have trials in the
    same conditions are preferred to all who have none.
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
    """Return the error to raise when a caller asks to compare with the expert and the context has none."""
    who = "several other people in the same conditions" if others.private else "someone else"
    return NotReadyError(
        f"There is no expert in this context: that needs trials with a {spec.performance.metric} from {who}. "
        "Use against=best."
    )


# The selection for a debrief


@dataclass(frozen=True)
class GivenAdvice:
    """One piece of advice that a participant was given. Their next debrief reports whether it worked."""

    segment: str  # its name in the present layout
    cause: str | None
    advice: str
    fact: str | None = None
    change: float | None = None  # the step that was asked for, signed, in the fact's unit


@dataclass(frozen=True)
class Selection:
    """The trials that one debrief uses: the reviewed outing, its reference, and any data for regression."""

    against: Against
    outing: Trials
    used: Trials  # the outing's reviewed trials: in the same conditions, and without unusually slow laps
    reference: People  # against `best`, the participant's own trials
    rated: People  # for the regression where performance is not timed. The participant's key is 0
    notes: list[str]
    reference_trials: int  # the number of trials in the reference, or averaged into a synthetic one

    @property
    def trials(self) -> list[TrialRecord]:
        return [*self.outing, *all_trials(self.reference), *all_trials(self.rated)]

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
    """Choose the trials to review in the last outing of `history`, and the reference to compare them with.

    The outing is split by categorical conditions, and the largest set that has the given `conditions` is
    reviewed. If `against` is None, the reference is the expert where that comparison is fair, and otherwise
    the participant's own best.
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
    theirs = all_trials(reference)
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
    count = synthetic.trials if synthetic else len(all_trials(reference))
    return Selection(against, outing, used, reference, rated, notes, count)


def _reviewed_set(spec: DomainSpec, outing: Trials, asked: Conditions) -> tuple[Trials, list[str]]:
    """Return the outing's largest same-condition set of trials that matches `asked`, and notes for the user.

    The notes say how many trials in other conditions were left out. An error is raised if no set matches.
    """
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
    """Return the recent trials, by participant, on which performance is regressed when it is not a time.

    Only trials that have a performance value are used. The participant's own trials are under the key 0, and
    more of them are included when the cohort has few other people.
    """

    def rated(trials: Trials, count: int) -> Trials:
        return [trial for trial in trials if spec.performance.metric in trial.metrics][-count:]

    people = {person: kept for person, trials in cohort.items() if (kept := rated(trials, RATED_TRIALS))}
    latest = sorted(people, key=lambda person: people[person][-1].id)[-RATED_PEOPLE:]
    own = rated(history, max(RATED_TRIALS, RATED_TRIALS * (RATED_PEOPLE - 4 * len(latest))))
    return {person: people[person] for person in latest} | ({0: own} if own else {})


def _counted(spec: DomainSpec, count: int) -> str:
    return f"{count} {spec.display.trial}{'s' * (count != 1)}"


MIN_POOLED = 3
"""The minimum number of other participants in any mean that is shown to a caller with a personal key."""


@dataclass(frozen=True)
class ExpertPool:
    """A fixed set of several people's trials, whose mean is the expert for callers who may not see them.

    A mean over whichever trials are best today would leak a trial: a caller could ask before and after one
    upload, and subtract. So a pool never changes, and no trial is ever in two pools. Each trial then appears
    in exactly one sum, beside those of at least two other people whom the caller cannot see, and no
    combination of answers can isolate it.

    The service stores the pools. `choose_pool` chooses one and `pooled_expert` reduces it to a single
    synthetic trial, so that no median, spread or extreme of its members reaches the diagnosis.
    """

    people: People
    newest_trial: int  # the highest id among the trials that it was chosen from
    recorded: bool

    def without(self, own: frozenset[int]) -> People:
        """Return the pool's trials by participant, leaving out the participants whose ids are in `own`."""
        return {person: trials for person, trials in self.people.items() if person not in own}


def choose_pool(
    spec: DomainSpec,
    cohort: People,
    pools: Sequence[ExpertPool],
    spent: Container[int],
    like: TrialRecord,
    own: frozenset[int],
) -> ExpertPool | None:
    """Return the best-performing expert pool with at least `MIN_POOLED` members outside `own`, or None.

    `own` holds the participants whom the caller may see. The result is one of the stored `pools`, or a new
    one. A new pool takes no trial whose id is in `spent` (already pooled), and nobody from the cohort's worse
    half unless the cohort is too small. Once a usable pool exists, only trials uploaded after it can form a
    new one, so that repeating a request changes nothing.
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
        newest = max(trial.id for trial in all_trials(cohort))
        pools = [*pools, ExpertPool(leading(members, len(members)), newest, recorded=False)]
    return max(
        filter(is_usable, pools),
        key=lambda pool: fmean(level(spec, trials) for trials in pool.people.values()),
        default=None,
    )


def pooled_expert(spec: DomainSpec, people: People, like: TrialRecord) -> SyntheticExpert:
    """Return a synthetic expert trial: the mean of these participants' trials, weighting each person equally.

    For privacy, a metric or a grid point is left out if fewer than `MIN_POOLED` of them have a value for it.
    """
    trials = all_trials(people)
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
