"""Chooses the trials that a debrief or a comparison rests on, before their channels are loaded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import ceil
from statistics import median

from assessment.debrief.answers import Against
from assessment.debrief.outings import (
    Trials,
    alike,
    is_race,
    is_timed,
    on_pace,
    outings,
    sign,
    unlike,
    usual,
    values,
)
from assessment.errors import NotReadyError
from assessment.records import TrialRecord
from sports.spec import DomainSpec

People = Mapping[int, Trials]

DRAWN = -1  # the id of a trial that a model drew, and of its person
MOST_TRIALS = 200  # of an outing: the latest
EXPERT_SHARE, MOST_EXPERTS, REFERENCE_TRIALS = 0.2, 5, 20
RATED_PEOPLE, RATED_TRIALS = 30, 6
OTHER_DAY = 0.04
"""A pace that differs by more than this from one's own, or under other conditions, is put down to the day."""


@dataclass(frozen=True)
class Others:
    """Other people's trials in one context, oldest first, by person."""

    cohort: People = field(default_factory=dict)
    named: People = field(default_factory=dict)  # a model's experts, or the one person who was asked for
    fewest: int = 1  # people whom an expert must pool, so that no one person's trials can be read from it
    drawn: Callable[[TrialRecord], TrialRecord | None] | None = None  # a model's expert, for like conditions


@dataclass(frozen=True)
class Selection:
    against: Against
    outing: Trials
    used: Trials
    reference: People  # against `best`, the person's own trials
    rated: People  # for learning what goes with a performance that is not timed, their own under the key 0
    notes: list[str]

    @property
    def trials(self) -> list[TrialRecord]:
        return [*self.outing, *everyones(self.reference), *everyones(self.rated)]

    def loaded(self, load: Callable[[Trials], Trials]) -> "Selection":
        return replace(
            self,
            outing=load(self.outing),
            used=load(self.used),
            reference={person: load(trials) for person, trials in self.reference.items()},
            rated={person: load(trials) for person, trials in self.rated.items()},
        )


def everyones(people: People) -> list[TrialRecord]:
    return [trial for trials in people.values() for trial in trials]


def typical(spec: DomainSpec, trials: Trials, like: TrialRecord, count: int) -> list[TrialRecord]:
    """One person's latest trials at their own pace, under the conditions of `like` if they have any."""
    return on_pace(spec, (alike(spec, trials, like) or trials)[-2 * max(count, spec.window) :])[-count:]


def experts(spec: DomainSpec, others: Others, like: TrialRecord) -> People:
    """The named people, or else the best fifth of the cohort. Those in the same conditions come first."""
    if others.drawn and (drawn := others.drawn(like)):
        return {DRAWN: [drawn]}
    same = [{p: t for p, t in each.items() if alike(spec, t, like)} for each in (others.named, others.cohort)]
    for people in (*same, others.named, others.cohort):
        chosen = {person: typical(spec, trials, like, spec.window) for person, trials in people.items()}
        merit = {p: sign(spec) * median(known) for p, t in chosen.items() if (known := values(spec, t))}
        if people is same[0] or people is others.named:
            ranked = sorted(chosen, key=lambda p: -merit.get(p, -float("inf")))[:REFERENCE_TRIALS]
        else:
            count = max(min(ceil(EXPERT_SHARE * len(merit)), MOST_EXPERTS), others.fewest)
            ranked = sorted(merit, key=lambda p: -merit[p])[:count]
        if len(ranked) >= others.fewest:
            return {person: chosen[person][-(REFERENCE_TRIALS // len(ranked)) :] for person in ranked}
    return {}


def no_expert(spec: DomainSpec, others: Others) -> NotReadyError:
    who = "someone else" if others.fewest == 1 else f"{others.fewest} other people"
    return NotReadyError(
        f"There is no expert in this context: that needs trials with a {spec.performance.metric} from {who}. "
        "Use against=best."
    )


def select_trials(spec: DomainSpec, history: Trials, others: Others, against: Against | None) -> Selection:
    """For the last outing of a person's `history` in one context."""
    *earlier, outing = outings(history)
    outing, last, notes = outing[-MOST_TRIALS:], outing[-1], []
    comparable = alike(spec, outing, last)
    used = on_pace(spec, comparable)
    before = next((same for run in earlier[::-1] if (same := on_pace(spec, alike(spec, run, last)))), [])
    if other_day := slower(spec, used, before):
        notes.append(
            f"This outing was {other_day:.0%} slower than the last, which is more likely the conditions than "
            "the person. Declare them, to be compared with others who met the same."
        )

    if against == "other":
        reference: People = {p: typical(spec, t, last, spec.window) for p, t in others.named.items()}
    else:
        reference = {} if against == "best" else experts(spec, others, last)
    theirs = everyones(reference)
    differing = sorted({name for trial in theirs for name in unlike(spec, trial, last)})
    if against is None:
        unfair = (other_day or differing) and slower(spec, used, theirs)
        against = "expert" if theirs and not unfair and not slower(spec, theirs, used) else "best"
        if theirs and unfair and differing:
            notes.append(f"No expert has met the same {' and '.join(differing)}.")
    if against == "best":
        reference = {0: [*([] if other_day else before[-spec.window :]), *comparable]}
    elif not theirs:
        raise no_expert(spec, others)
    elif DRAWN in reference:
        notes.append(
            "The expert is drawn by a model that was trained elsewhere, and is smoother than a real trial."
        )
    elif differing:
        notes.append(f"The reference had another {' and '.join(differing)}, and its losses include that.")

    rated = {} if is_timed(spec) else _rated_trials(spec, history, others)
    return Selection(against, outing, used, reference, rated, notes)


def slower(spec: DomainSpec, trials: Trials, than: Trials) -> float:
    """By what share, if that is more than the day's form explains."""
    own, other = usual(spec, trials), usual(spec, than)
    share = own / other - 1 if is_race(spec) and own and other else 0
    return share if share > OTHER_DAY else 0


def _rated_trials(spec: DomainSpec, history: Trials, others: Others) -> People:
    def rated(trials: Trials, count: int) -> Trials:
        return [trial for trial in trials if spec.performance.metric in trial.metrics][-count:]

    people = {p: kept for p, trials in others.cohort.items() if (kept := rated(trials, RATED_TRIALS))}
    latest = sorted(people, key=lambda person: people[person][-1].id)[-RATED_PEOPLE:]
    latest = latest if len(latest) >= others.fewest else []
    own = rated(history, max(RATED_TRIALS, RATED_TRIALS * (RATED_PEOPLE - 4 * len(latest))))
    return {person: people[person] for person in latest} | ({0: own} if own else {})
