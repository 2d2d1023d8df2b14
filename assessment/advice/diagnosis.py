"""Turns an outing's faults into advice: one step for each, with its reason, gain, cautions and evidence.

The service makes a `Diagnosis` of the latest outing, of the one before it, and of the latest in the person's
other contexts. `debrief` assembles its answer from those. Every instruction in a debrief is sized and worded
here.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from assessment.advice.causes import Fault, choose_focus, fact_costs, find_faults, find_input, up_the_chain
from assessment.advice.losses import MIN_TRIALS, find_losses
from assessment.advice.schemas import Focus, Pattern, Step
from assessment.answers import Estimate
from assessment.reference import (
    OFF_THE_PACE,
    Selection,
    Trials,
    alike,
    all_trials,
    is_race,
    sign,
    slower,
    usual,
    usual_conditions,
    values,
)
from assessment.segments import as_statement
from assessment.statistics import Sample
from sports.facts import DECIMALS, Incident, Quantity, written
from sports.layout import Layout
from sports.signals import average
from sports.spec import DURATION, DomainSpec, FactSpec

_REFERENCES = {"expert": "the expert", "best": "your best", "other": "the reference"}
_GAIN_RANGE = (0.25, 2.8)  # times the predicted gain, which held nine in ten real gains of simulated drivers
_CURED = 0.8  # of an incident's own loss, which one step back from the limit recovers
_PLAIN = 1.3  # times the usual size of a fault: the trial that shows it best
_RECURS, _MAX_PATTERNS = 3, 2
_LOW_GRIP_TRIALS = 3  # that each side needs on a low-grip surface before anyone is told to go faster
_LEAST_REPEATED = 3  # segments, of those with the largest spreads
_NEARLY_ALL = 0.8
_UNUSUAL = 0.5  # standard deviations among people of one level


class Diagnosis:
    """One outing's losses, faults and advice.

    `potentials` is what the person would gain in each subskill, the priority first, or empty without a model.
    """

    def __init__(
        self, spec: DomainSpec, layout: Layout, selection: Selection, potentials: Mapping[str, float]
    ) -> None:
        self.spec, self.layout, self.selection, self.potentials = spec, layout, selection, potentials
        self.priority = next(iter(potentials), None)
        self.losses = find_losses(spec, layout, selection)
        self.compared = self.losses.compared
        self.occurrences = self.losses.occurrences
        self.names = [segment.name for segment in layout.segments]
        self.reference = _REFERENCES[selection.against]

    # What to work on

    @cached_property
    def withheld(self) -> str | None:
        """The sentence that explains why all advice to go faster is withheld, or None if it is not.

        It is withheld if the grip seems to have changed during an outing that is compared with the person's
        own best, or if the grip is low and either side has too few trials in those conditions.
        """
        spec, selection = self.spec, self.selection
        if selection.against == "best" and (change := _change_of_pace(spec, selection)):
            return (
                f"There is no advice to go faster: your pace changed by {change:.0%} during this outing, so "
                f"your better {spec.display.trial}s may just have had more grip."
            )
        theirs = all_trials(selection.reference)
        comparable = len(alike(spec, theirs, selection.used[-1]))
        count = min(
            len(selection.used), selection.reference_trials if comparable == len(theirs) else comparable
        )
        if count >= _LOW_GRIP_TRIALS or not (surface := low_grip(spec, selection.used)):
            return None
        return (
            f"There is no advice to go faster: that needs {_LOW_GRIP_TRIALS} {surface} {spec.display.trial}s "
            "on each side of the comparison."
        )

    @cached_property
    def unexplained_gap(self) -> float:
        """The fraction by which an outing that declares no conditions is slower than other people's.

        It is 0 unless the gap is large enough to be due to the weather. Such a gap may be skill or may be the
        day, and only declared conditions would tell which.
        """
        selection, named = self.selection, usual_conditions(self.spec).keys()
        if selection.against == "best" or not named or named & selection.used[-1].conditions.keys():
            return 0
        return slower(self.spec, selection.used, all_trials(selection.reference))

    @cached_property
    def faults(self) -> list[Fault]:
        """Every fault that may be advised on, the costliest first."""
        return self._find()

    def _find(self, among: Collection[str] | None = None) -> list[Fault]:
        """Return the faults whose causes are `among` these facts, or only incidents if advice is withheld."""
        return [fault for fault in find_faults(self.losses, among) if fault.incident or not self.withheld]

    @cached_property
    def chosen(self) -> list[Fault]:
        """The faults, three at most, that the debrief tells the person to work on.

        If any loss can be traced to the subskill in which they have most to gain, one such fault is included.
        """

        def supports(fault: Fault) -> bool:
            return self.priority is not None and self.subskill(fault) == self.priority

        # A step that gains little is given only if there is no other, and then only one.
        faults = [fault for fault in self.faults if self.is_worthwhile(fault)]
        if not any(fault.fact for fault in faults):
            small = (f for f in self.faults if f.fact and self.is_worthwhile(f, last_resort=True))
            faults = [*islice(small, 1), *faults]
        chosen = choose_focus(self.losses, faults, supports)
        if not self.priority or self.withheld or any(map(supports, chosen)):
            return chosen
        # A second cause in a segment may show the priority, unless the focus already explains that loss.
        own = [name for name, each in self.compared.quantities.items() if self.priority in each.subskills]
        explained = {fault.losing for fault in chosen}
        second = [f for f in self._find(own) if f.losing not in explained and supports(f)]
        second = list(filter(self.is_worthwhile, second))[:1]
        others = [fault for fault in faults if fault.losing not in (f.losing for f in second)]
        return choose_focus(self.losses, others + second, supports)

    def is_worthwhile(self, fault: Fault, last_resort: bool = False) -> bool:
        """Return False for a step toward more speed that gains less time than the smallest reported loss.

        Half of that gain is enough if the segment loses clearly more than the person's other segments, since
        further steps will follow there. A quarter is enough for a `last_resort`.
        """
        costs = self.losses.costs
        step = self._advice(fault)[1] if costs.timed and not fault.incident else None
        share = 0.25 if last_resort else 0.5 if fault.personal else 1
        return step is None or bool(step.gain.value >= share * costs.min_loss)

    @cached_property
    def focus(self) -> list[Focus]:
        """The focus items of the debrief: one for each of the `chosen` faults."""
        return [self._item(fault) for fault in self.chosen]

    def subskill(self, fault: Fault) -> str | None:
        """Return the subskill in which this person has most to gain, of those that can cause the fault."""
        possible = [name for kind in self._kinds(fault) for name in kind.subskills] if self.potentials else []
        return max(possible, key=lambda name: self.potentials.get(name, -np.inf), default=None)

    def _kinds(self, fault: Fault) -> Sequence[Incident | Quantity]:
        """Return the sport's descriptions of a fault: its incident's, or else its input's and its fact's."""
        facts = (find_input(self.losses, fault), fault.fact)
        return [fault.incident] if fault.incident else [self.compared.quantities[f] for f in facts if f]

    def _drill(self, fault: Fault) -> str | None:
        """Return the spec's drill for a fault. A fact's drill is only for changing it in its `better` way."""
        kinds, means = self._kinds(fault), find_input(self.losses, fault)
        backwards = means and self.compared.improvement[fault.segment, self.compared.columns[means]] < 0
        for kind in kinds[1:] if backwards else kinds:
            if kind.subskills and (drills := self.spec.subskills[kind.subskills[0]].drills):
                return drills[min(kind.drill, len(drills) - 1)]
        return None

    def _item(self, fault: Fault) -> Focus:
        loss, (advice, step) = self.losses.caused.at(fault.losing), self._advice(fault)
        assert loss is not None
        return Focus(
            segment=self.names[fault.segment],
            cause=fault.cause,
            subskill=self.subskill(fault),
            loss=loss,
            step=step,
            advice=advice,
            why=" ".join(map(sentence, [*self._evidence(fault), *self._cost(fault)])),
            cautions=list(self._cautions(fault, step)),
            trials=len(self.selection.used),
            drill=self._drill(fault),
            **self._example(fault),
        )

    # The step

    def _advice(self, fault: Fault) -> tuple[str, Step | None]:
        """Return the advice in words, and its step if it has a size."""
        segment, fact, compared, trial = fault.segment, fault.fact, self.compared, self.spec.display.trial
        if fault.incident:
            excesses = (np.subtract(*self._in_incident(segment, name)) for name in fault.incident.overdone)
            for remedy, direction in fault.incident.remedies if any(each > 0 for each in excesses) else ():
                gap, fits = compared.gap(segment, remedy), remedy == fact or not fault.incident.suspected
                if fits and np.isfinite(gap):
                    # They may be over their own limit while short of the reference's, so this has a floor.
                    change = self._sized(
                        remedy, direction * max(direction * gap, compared.max_step(remedy) / 2)
                    )
                    order = sentence(compared.quantities[remedy].order(self.spec, change))
                    return f"{order} {fault.incident.cue}", self._step(fault, remedy, change)
            return fault.incident.cue, None
        if fact is None:
            model = self.reference if fault.proven else f"your best {trial} here, and try to repeat that one"
            return f"No one cause stands out: overlay it on {model}.", None

        quantity, gap = compared.quantities[fact], compared.gap(segment, fact)
        wording = self.spec.facts.get(fact, FactSpec())
        if not compared.max_step(fact):
            return wording.cue, None
        change = self._sized(fact, gap)
        order, cue = quantity.order(self.spec, change), wording.cue
        if means := find_input(self.losses, fault):
            # The speed is the step. Nothing shows how much of the input it takes, so that has no size.
            how = compared.quantities[means].direction(compared.gap(segment, means))
            order, cue = f"{how}, to {order}", ""
        also = [
            name
            for name in quantity.companions
            if name in compared.columns and compared.shortfall[segment, compared.columns[name]] >= 1
        ]
        verb = order.split()[0] + " "
        others = (
            self._in_proportion(segment, name, change / gap) for name in (*also, quantity.requires) if name
        )
        order = listed([order, *(each.removeprefix(verb) for each in others)])
        if not fault.proven:
            order = f"try to {order}, as on your better {trial}s"
        return f"{sentence(order)} {cue}".strip(), self._step(fault, fact, change)

    def _sized(self, fact: str, wanted: float) -> float:
        """Return the `wanted` change, but at least the smallest reported and at most the spec's step."""
        size = min(
            max(abs(wanted), self.compared.quantities[fact].min_reported_difference),
            self.compared.max_step(fact),
        )
        return float(np.sign(wanted) * size)

    def _in_proportion(self, segment: int, fact: str, share: float) -> str:
        """Return the instruction to close a `share` of the gap between a fact and the reference's value."""
        change = self._sized(fact, share * self.compared.gap(segment, fact))
        return self.compared.quantities[fact].order(self.spec, change)

    def _step(self, fault: Fault, fact: str, change: float) -> Step:
        """Return the step that changes a fact by `change`, with its estimated gain.

        The gain is the loss that the fact causes, times the share of that loss which the step removes. A step
        back from an incident gains most of what the segment loses beyond the person's general level.
        """
        losses, segment, quantity = self.losses, fault.losing, self.compared.quantities[fact]
        loss = float(losses.caused.value[segment])
        if fault.incident:
            gain = _CURED * float(np.clip(losses.excess[segment], loss / 4, loss))
        else:
            estimated = None if fault.effect else fact_costs(losses)
            part = (
                losses.stages[segment, quantity.stage]
                if estimated is None
                else estimated[segment, self.compared.columns[fact]]
            )
            left = max(1 - change / self.compared.gap(fault.segment, fact), 0)
            gain = float(np.clip(part, loss / 10, loss)) * (1 - left**quantity.growth)
        low, high = gain * np.array(_GAIN_RANGE)
        low = low if fault.proven and losses.caused.low[segment] > 0 else 0
        value, low, high = (round(float(each), DECIMALS) for each in (gain, low, high))
        estimate = Estimate(value=value, low=low, high=high)
        return Step(fact=fact, change=round(change, DECIMALS), unit=quantity.unit, gain=estimate)

    # The reasons

    def _evidence(self, fault: Fault) -> Iterator[str]:
        """Yield the phrases that support a fault, such as its fact's whole gap to the reference."""
        segment, compared, words = fault.segment, self.compared, self.spec.display
        if fault.incident:
            yield f"you {fault.incident.happened} {self.how_often(segment)}"
            for fact in dict.fromkeys((fault.fact or "", *self.occurrences[segment].signs)):
                quantity, (own, other) = compared.quantities[fact], self._in_incident(segment, fact)
                if abs(own - other) >= quantity.min_reported_difference:
                    mine, theirs = (quantity.text(self.spec, value) for value in (own, other))
                    yield f"{quantity.label}: {mine}, against {theirs} for {self.reference}"
            return
        if not fault.proven and np.isfinite(self.losses.spreads[segment]):
            spreads = self.losses.spreads
            spread = amount(self.spec, spreads[segment])
            yield f"you vary by {spread} here from {words.trial} to {words.trial}"
            if (spreads > spreads[segment]).sum() < _LEAST_REPEATED:
                yield f"this is one of the {words.segment}s that you repeat least well"
        if fault.fact:
            facts = fault.fact, compared.quantities[fault.fact].requires, find_input(self.losses, fault)
            yield from (self._difference(segment, fact) for fact in facts if fact)
        if fault.effect:
            yield f"further down the chain, {self._difference(*fault.effect)}"

    def _in_incident(self, segment: int, fact: str) -> tuple[float, float]:
        """Return a fact's mean over the trials that had a segment's incident, and the reference's mean.

        A mean over all of the person's trials would hide an incident that comes and goes.
        """
        compared, occurrence = self.compared, self.occurrences[segment]
        had_it = occurrence.severity >= (1 if occurrence.count else -np.inf)
        at = segment, compared.columns[fact]
        return float(average(compared.own_trials[had_it, *at])), float(compared.reference.mean[at])

    def how_often(self, segment: int) -> str:
        """Return how often a segment's incident happened, such as "on 2 of 8 laps"."""
        count, trials = self.occurrences[segment].count, len(self.selection.used)
        trial = self.spec.display.trial
        if trials == 1:
            return f"on this {trial}"
        return f"on {count} of {trials} {trial}s" if count else f"on a usual {trial}"

    def _difference(self, segment: int, fact: str) -> str:
        """Return a sentence such as "the expert brakes 26 m later"."""
        quantity, gap = self.compared.quantities[fact], self.compared.gap(segment, fact)
        order = quantity.order(self.spec, gap)
        own = quantity.text(self.spec, self.compared.own.mean[segment, self.compared.columns[fact]], gap)
        own = "" if quantity.place else f" (yours: {own})"
        if self.selection.against == "best":
            return f"on your better {self.spec.display.trial}s you {order}{own}"
        return as_statement(self.reference, order) + own

    def _cost(self, fault: Fault) -> Iterator[str]:
        """Yield the phrases that say what the fault costs, and what that cost is measured against."""
        words, losses = self.spec.display, self.losses
        cost = amount(self.spec, losses.caused.value[fault.losing])
        if not losses.costs.timed:
            yield f"that goes with a loss of about {cost}"
        elif not fault.proven and self.selection.against == "best":
            yield f"your better {words.trial}s gain {cost} on your usual one"
        elif (after := losses.carried_into.get(fault.segment)) is None:
            yield f"it costs {cost} a {words.trial}"
        else:
            yield f"it costs {cost}, counting what it goes on to lose in {self.spoken(after)}"
        if losses.ahead:
            yield f"you lead {self.reference} in most {words.segment}s, so that is measured from your lead"

    def _cautions(self, fault: Fault, step: Step | None) -> Iterator[str]:
        trial, compared, trials = self.spec.display.trial, self.compared, len(self.selection.used)
        if not fault.proven:
            yield "This is something to try, not a proven fault."
        if trials < MIN_TRIALS:
            yield f"This rests on {counted(trials, trial)}, too few to tell a mistake from a habit."
        if fault.incident:
            return
        if (
            step
            and abs(compared.gap(fault.segment, step.fact))
            > abs(step.change) + compared.quantities[step.fact].min_reported_difference
        ):
            yield "Work up to it: this is one step, and the next can wait until it feels easy."
        if surface := low_grip(self.spec, self.selection.used):
            yield f"Grip changes from {trial} to {trial} in the {surface}, so leave a margin."
        if self.unexplained_gap:
            yield f"Follow it only if the conditions were the same as for {self.reference}."

    def _example(self, fault: Fault) -> dict[str, Any]:
        """Return the fields that let the page show a fault: its fact, an example trial and a reference trial.

        The reference trial is None unless the person is compared with their own best.
        """
        losses, compared, segment, fact = self.losses, self.compared, fault.segment, fault.fact
        costs = losses.costs.stages[losses.used, fault.losing].sum(-1)
        # How much of the usual loss each trial has, and of the usual gap in the fact.
        shares = [1 + (costs - Sample.of(costs).mean) / max(losses.caused.value[fault.losing], 1e-9)]
        best = 0
        if fact and (gap := compared.gap(segment, fact)):
            at = segment, compared.columns[fact]
            shares.append((compared.reference.mean[at] - compared.own_trials[:, *at]) / gap)
            best = int(np.fmax(compared.reference_trials[:, *at] * gap, -np.inf).argmax())
        # A plain case, and not the worst, which may be a spin or traffic. Having the fact counts for most.
        distances = np.abs(np.log(np.fmax(shares, 1e-9) / _PLAIN))
        rows = (distances.sum(0) + distances[-1]).argsort().tolist()
        if fault.incident:
            row = int(self.occurrences[segment].severity.argmax())
        else:
            # Advice to go faster is not shown on a trial that looks over the limit beside its reference.
            shown = compared.reference.mean if losses.best_rows is None else compared.reference_trials[best]
            # Each trial is passed as if it were a segment of one trial, so that one call judges them all.
            own = compared.own_trials[:, segment]
            over = compared.facts.occurrences(own[None], own, shown[segment], np.zeros_like(own))
            row = next((n for n in rows if n not in over), rows[0])
        against = None if losses.best_rows is None else losses.trials[losses.best_rows[best, segment]].id
        return {"fact": fact, "example_trial": self.selection.used[row].id, "reference_trial": against}

    # Patterns

    def patterns(self, elsewhere: Mapping[str, "Diagnosis"]) -> list[Pattern]:
        """Return the faults that recur, each named once. `elsewhere` is the person's other contexts."""
        found = [*self._across_segments(elsewhere), *self._across_trials()][:_MAX_PATTERNS]
        return [
            Pattern(
                cause=faults[0].cause or "",
                subskill=self.subskill(faults[0]),
                segments=[self.names[segment] for segment in sorted(fault.segment for fault in faults)],
                contexts=contexts,
                text=text,
                drill=self._drill(faults[0]),
                segment=self.names[faults[0].segment],
                **self._example(faults[0]),
            )
            for faults, contexts, text in found
        ]

    def _across_segments(
        self, elsewhere: Mapping[str, "Diagnosis"]
    ) -> Iterator[tuple[list[Fault], list[str], str]]:
        """Yield each cause that recurs across segments or contexts, the costliest first.

        An item holds the faults with that cause, the other contexts that show it, and a sentence about it.

        A cause recurs if its loss is beyond noise in three segments, or is in the focus both here and in
        another context.
        """
        lost, by_cause = self.losses.caused.value, defaultdict(list)
        for fault in (fault for fault in self.faults if fault.fact and fault.proven):
            by_cause[fault.cause, self.compared.gap(fault.segment, fault.fact or "") > 0].append(fault)
        for faults in sorted(by_cause.values(), key=lambda each: -sum(lost[fault.losing] for fault in each)):
            first, fact = faults[0], self.compared.quantities[faults[0].fact or ""]
            contexts = [
                name for name, there in elsewhere.items() if first.cause in (f.cause for f in there.chosen)
            ]
            if len(faults) >= _RECURS or (contexts and any(fault in self.chosen for fault in faults)):
                where = listed(
                    [self.spoken(segment) for segment in sorted(fault.segment for fault in faults)]
                )
                cost = amount(self.spec, sum(lost[fault.losing] for fault in faults))
                what = f"the {first.cause}" if first.cause != first.fact else f"your {fact.label.lower()}"
                also = f" It shows at {listed(contexts)} too." if contexts else ""
                yield faults, contexts, f"One fault, {what}, costs {cost} over {where}.{also}"

    def _across_trials(self) -> Iterator[tuple[list[Fault], list[str], str]]:
        """Yield each of the person's bad habits, in a sport whose performance is not a time.

        An item holds a list of one fault, an empty list of other contexts, and a sentence about the habit.

        A habit is a fact that is worse than the reference's in nearly every trial, and is unusual at the
        person's level. Someone who outperforms the reference gets none, since their differences are not known
        to be faults.
        """
        compared, unusual, count = self.compared, self.losses.unusual, len(self.selection.used)
        if unusual is None or self.selection.against == "best" or count < _RECURS or self.withheld:
            return
        own, theirs = (
            usual(self.spec, self.selection.used),
            usual(self.spec, all_trials(self.selection.reference)),
        )
        if own is not None and theirs is not None and sign(self.spec) * (own - theirs) >= 0:
            return
        worse = ((compared.own_trials - compared.reference.mean) * compared.difference.value > 0).sum(0)
        found = (np.isfinite(compared.own.mean).sum(0) == 1) & (compared.shortfall >= 1)
        found &= (unusual > _UNUSUAL) & (worse >= _NEARLY_ALL * count)
        named = {fact for fault in self.chosen for fact in (fault.fact, fault.effect and fault.effect[1])}
        for segment, column in sorted(np.argwhere(found).tolist(), key=lambda at: -unusual[tuple(at)]):
            habit = Fault(segment, list(compared.quantities)[column])
            fault = up_the_chain(self.losses, habit)
            fact = fault.fact or ""
            if compared.quantities[fact].cause and named.isdisjoint((habit.fact, fact)):
                named.add(fact)
                often = (
                    f"{worse[fault.segment, compared.columns[fact]]} of {count} {self.spec.display.trial}s"
                )
                first, *further = self._evidence(fault)
                text = [f"a habit shows in {self.spoken(fault.segment)} of {often}: {first}", *further]
                cue = self.spec.facts.get(fact, FactSpec()).cue
                yield [fault], [], " ".join([*map(sentence, text), cue]).strip()

    def spoken(self, segment: int) -> str:
        """Return a segment's name within a sentence: "the corner at 640 m", "the hip turn phase" or "T4"."""
        name, noun = self.names[segment], f" {self.spec.display.segment}"
        if re.match(r"[A-Z][a-z]+ at \d", name):
            return f"the {name[0].lower()}{name[1:]}"
        if re.fullmatch(r"(?!the )[a-z][a-z_ -]*", name):
            return f"the {name.replace('_', ' ').removesuffix(noun)}{noun}"
        return name


def _change_of_pace(spec: DomainSpec, selection: Selection) -> float:
    """Return the fraction by which lap times changed during the outing, or 0 if a change of grip is unlikely.

    The change is the gap between the times of the first and the last third of the trials, as on a drying
    track. Where the grip is declared to be low, the range of the reviewed trials' times counts too.
    """
    if not is_race(spec):
        return 0
    times, used = (
        values(spec, alike(spec, selection.outing, selection.used[-1])),
        values(spec, selection.used),
    )
    change = max(used) / min(used) - 1 if low_grip(spec, selection.used) else 0
    if (third := len(times) // 3) > 1:
        quick, slow = sorted((times[:third], times[-third:]), key=min)
        # One slow lap at either end, on cold or cooling tyres, is no trend, so the nearest two are compared.
        change = max(change, min(slow) / max(quick) - 1)
    return change if change > OFF_THE_PACE else 0


def low_grip(spec: DomainSpec, trials: Trials) -> str | None:
    """Return the low-grip condition that the last of these trials declares, such as "damp"."""
    declared = trials[-1].conditions
    return next((str(declared[n]) for n, c in spec.conditions.items() if declared.get(n) in c.low_grip), None)


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def measure_name(spec: DomainSpec) -> str:
    name = spec.performance.metric
    return spec.display.duration if name == DURATION else name.replace("_", " ")


def amount(spec: DomainSpec, value: float) -> str:
    """Format the size of a loss or a gain in the performance measure, to about two significant figures."""
    size, unit = abs(value), spec.metric(spec.performance.metric).unit
    if spec.performance.metric == DURATION:
        return written(spec, size, unit, min(size, 0.01))
    return f"{written(spec, size, unit, min(size / 5, 1))} {'of' if unit else 'in'} {measure_name(spec)}"
