"""Finds the cause of each loss that `losses` measured, and chooses which faults to work on.

An incident such as a slide is always a segment's cause, because any advice to go faster would make it worse.
Otherwise the cause is the earliest fact that differs a lot from the reference, in the earliest stage that
loses nearly as much as the worst. In a swing, that fact is then traced to an earlier body segment of the
kinematic chain. `diagnosis` puts faults into words. Arrays are over S segments, Q kinds of fact and K stages.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from assessment.advice.losses import MIN_TRIALS, Losses
from assessment.statistics import lower_median, median_ratio
from sports.facts import Incident
from sports.signals import MAD_TO_SD, Array, average

INCONSISTENCY = "inconsistency"
_MAX_FOCUS, _MAX_PERSONAL = 3, 2
_FAIR_PART = 0.75  # of the largest stage's loss: an earlier stage that loses this much holds the cause
_COMPARABLE = 0.5  # of the largest difference in a stage: an earlier fact that is this far off is the cause
_SHOWN = 0.25  # of the loss that a segment causes, which the clock must show there or in the next
_STANDS_OUT = 1.0  # standard deviations
_ORDINARY = 3.0  # times a fact's least size: a larger difference does not count toward its usual spread
_OWN_LINK = 2.0  # standard deviations by which a link must be the weaker to be at fault itself
_UNUSUAL = 4.0  # multiples of a fact's least size, for each standard deviation from people of the same level


@dataclass(frozen=True)
class Fault:
    """A loss in one segment, together with the fact or the incident that explains it."""

    segment: int
    fact: str | None  # the earliest fact that differs from the reference, or None if none clearly does
    personal: float = 0  # how far the loss exceeds what the person's general level explains: `_prominence`
    incident: Incident | None = None
    proven: bool = True  # False if the loss could be noise, as when the person does not repeat their best
    effect: tuple[int, str] | None = None  # the later segment and fact that this one holds back in a swing

    @property
    def cause(self) -> str | None:
        """The name that the API gives the fault's cause.

        It is a confirmed incident's name, such as `slide`. Otherwise it is the fact's name if the loss is
        beyond noise, and `inconsistency` if it is not.
        """
        if self.incident and not self.incident.suspected:
            return self.incident.cause
        return self.fact if self.proven else INCONSISTENCY

    @property
    def losing(self) -> int:
        """The segment in which the loss occurs. In a swing it can be later than the segment of the cause."""
        return self.effect[0] if self.effect else self.segment


def find_faults(losses: Losses, among: Collection[str] | None = None) -> list[Fault]:
    """Return a fault for each segment whose loss is worth advice.

    Faults whose loss is beyond noise (`proven`) come first, and within each kind the costliest come first.

    If `among` is given, only the facts that it names can be causes. An incident is found regardless.
    """
    caused, compared, costs = losses.caused, losses.compared, losses.costs
    sizes, stages = _fact_sizes(losses), np.nan_to_num(losses.stages)
    # What someone does in every segment does not explain why one of them stands out.
    habitual = np.where(np.isfinite(sizes).sum(0) >= MIN_TRIALS, lower_median(sizes), 0)
    unusual_sizes = sizes - np.fmin(habitual, sizes)
    prominence = _prominence(losses, unusual_sizes)
    if losses.unusual is not None:
        unusual_sizes = _UNUSUAL * losses.unusual
    candidates = (sizes >= 1) & losses.typical & [among is None or name in among for name in compared.columns]

    # Wasting a quick arrival is a loss too, but nobody can be told so while the clock shows none.
    shown = np.fmax(losses.shown.value, 0)
    borne_out = losses.ahead | (shown + np.roll(shown, -1) > _SHOWN * caused.value)
    borne_out &= np.isfinite(losses.shown.value)
    variable, faults = _least_repeatable(losses), []
    at_face_value = np.where(compared.at_face_value & candidates, sizes, 0)
    for segment in np.flatnonzero((caused.value > costs.min_loss) & borne_out).tolist():
        proven, personal = bool(caused.clear[segment]), float(prominence[segment].max())
        # This is the one guard: where the person is held back, the only possible fault is the incident.
        if occurrence := losses.occurrences.get(segment):
            incident, count, fact = occurrence.incident, occurrence.count, occurrence.signs[0]
            if incident.suspected:
                too_far = (
                    name for name, way in incident.remedies if compared.likely_gap(segment, name) * way > 0
                )
                fact = next(too_far, fact)
                # Going over the limit does not explain time that is lost in the approach to it.
                advised = stages[segment].argmax() > 0 and (proven or segment in variable)
            else:
                # One that comes and goes makes the loss too variable to be clear, but is still a fault.
                proven = occurrence.established and (proven or occurrence.frequent or count >= MIN_TRIALS)
                advised = proven or segment in variable or (count > 1 and caused.clear[segment])
            if advised:
                faults.append(Fault(segment, fact, personal, incident, bool(proven)))
        elif segment not in losses.held_back and (proven or segment in variable):
            views = [(prominence, unusual_sizes)] if personal and proven else []
            facts = [
                _first_fact(losses, by_stage[segment], np.where(sure & candidates, by_fact, 0)[segment])
                for by_stage, by_fact in (*views, (stages, sizes))
                for sure in (compared.differs, compared.likely)
            ]
            if not proven:  # any difference of the better trials is something to try, whatever its stage
                facts.append(_first_fact(losses, 0 * stages[0], at_face_value[segment]))
            options = [Fault(segment, fact, personal, proven=proven) for fact in facts if fact]
            # An outcome that no input explains is the last resort.
            options.sort(
                key=lambda f: bool(compared.quantities[f.fact or ""].inputs) and not find_input(losses, f)
            )
            fault = options[0] if options else Fault(segment, None, personal, proven=proven)
            faults.append(up_the_chain(losses, fault))
    faults.sort(key=lambda fault: (not fault.proven, -caused.value[fault.losing]))
    distinct = {(fault.segment, fault.fact): fault for fault in reversed(faults)}
    return [fault for fault in faults if fault in distinct.values()]


def choose_focus(losses: Losses, faults: list[Fault], supports: Callable[[Fault], bool]) -> list[Fault]:
    """Return up to three of the faults to work on, in the order in which they were given.

    Of the faults that are beyond noise, the two are taken first that lose most compared with the person's
    other segments. Confirmed incidents, such as slides, come next, and then the rest by cost, weighted by how
    much they stand out. Cost alone would give every slow person the same hardest segments. If `supports` is
    true of any fault, meaning that it shows the priority subskill, one such fault is included.
    """
    # A loss with no known cause gives little to do, beyond studying one's own best trial there.
    explained = [fault for fault in faults if fault.fact or fault.incident]
    if len(explained) < _MAX_FOCUS:
        explained = [fault for fault in faults if fault in explained or not fault.proven]
    faults = explained or faults[: not losses.compared.facts.attribution]
    own = sorted((fault for fault in faults if fault.personal and fault.proven), key=lambda f: -f.personal)
    ranked = [*own[:_MAX_PERSONAL], *(f for f in faults if f.incident and not f.incident.suspected)]
    # Estimates rank by what each fact is worth to anyone, so without a clock everyone would be told the same.
    if losses.costs.timed or not own:
        lost = losses.caused.value
        ranked += sorted(faults, key=lambda f: (not f.fact, not f.proven, -lost[f.losing] * (1 + f.personal)))
    ranked = list({id(fault): fault for fault in ranked}.values())
    if not any(map(supports, ranked[:_MAX_FOCUS])) and (support := next(filter(supports, faults), None)):
        ranked = [*(fault for fault in ranked[: _MAX_FOCUS - 1] if fault.segment != support.segment), support]
    return [fault for fault in faults if fault in ranked[:_MAX_FOCUS]]


def find_input(losses: Losses, fault: Fault) -> str | None:
    """Return the input to change for a fault whose fact is an outcome, such as the brake release for a speed.

    It is the most direct of the fact's `inputs` that probably differs from the reference in the helpful
    direction, by at least half as much as any other. The result is None if there is no such input.
    An input does not count if the fact that it `follows` differs in the same direction.
    """
    if fault.incident or not fault.fact:
        return None
    compared = losses.compared
    sizes = {
        name: abs(gap) / compared.quantities[name].min_reported_difference
        for name, direction in compared.quantities[fault.fact].inputs
        if (gap := compared.likely_gap(fault.segment, name))
        and gap * direction >= 0
        and gap * compared.likely_gap(fault.segment, compared.quantities[name].follows) <= 0
        and losses.typical[fault.segment, compared.columns[name]]
    }
    return next((name for name, size in sizes.items() if size >= _COMPARABLE * max(sizes.values())), None)


def _prominence(losses: Losses, unusual_sizes: Array) -> Array:
    """Return a score [S, K] of how much more each stage loses than the person's general level explains.

    With a clock, the score is in standard deviations of the same stage in their other segments, and is 0
    below one standard deviation. Time is noisy, so the score is raised if a fact of that stage differs more
    here than in their other segments, which `unusual_sizes` [S, Q] measures. Without a clock, the score is
    the excess loss itself.
    """
    costs, stages = losses.costs, np.nan_to_num(losses.stages)
    if not costs.timed:
        return np.fmax(losses.excess, 0)[:, None]

    def in_proportion(columns: Array) -> Array:
        return np.outer(costs.sensitivity, [median_ratio(each, costs.sensitivity) for each in columns.T])

    excess = stages - in_proportion(stages)
    scores = excess / np.hypot(MAD_TO_SD * in_proportion(np.abs(excess)), costs.min_loss)
    spread = np.sqrt(1 + average(np.minimum(unusual_sizes, _ORDINARY) ** 2))
    odd = np.where(losses.compared.differs, np.nan_to_num(unusual_sizes / spread), 0)
    in_stage = np.arange(stages.shape[1])[:, None] == losses.stage_of
    scores += (odd[:, None] * in_stage).max(-1) * (scores > 0)
    return np.where(scores >= _STANDS_OUT, scores, 0)


def _least_repeatable(losses: Losses) -> set[int]:
    """Return the half of the segments whose cost varies most from trial to trial.

    The set is empty unless the reference is the person's own best and three trials or more are reviewed.
    """
    if losses.best_rows is None or len(losses.used) < MIN_TRIALS:
        return set()
    return set(np.flatnonzero(losses.spreads >= lower_median(losses.spreads)).tolist())


def _first_fact(losses: Losses, stages: Array, sizes: Array) -> str | None:
    """Return the earliest fact of one segment that is large enough to explain its loss, or None.

    Only stages that lose at least three quarters as much as the worst are searched, by their losses `stages`
    [K]. A fact is large enough if its entry in `sizes` [Q] is at least 1, and at least half of the largest
    input's in that stage.
    """
    # An outcome such as the exit speed, however far off, does not outrank an input that comes before it.
    stage_of, is_input = losses.stage_of, [not each.inputs for each in losses.compared.quantities.values()]
    for stage in np.flatnonzero((stages >= _FAIR_PART * stages.max()) | (stages == stages.max())):
        here = np.where(stage_of == stage, sizes, 0)
        if len(large := np.flatnonzero(here >= max(_COMPARABLE * (here * is_input).max(), 1))):
            return list(losses.compared.quantities)[int(large[0])]
    return None


def up_the_chain(losses: Losses, fault: Fault) -> Fault:
    """Return the fault moved to the earliest link of the kinematic chain that also clearly falls short.

    For example, a slow arm is blamed on slow hips. The fault stays where it is if its own link is much weaker
    than the earlier ones, compared with people of the same level.
    """
    compared, unusual = losses.compared, losses.unusual
    if fault.fact is None or unusual is None:
        return fault
    effect = fault.effect or (fault.segment, fault.fact)
    links = [
        (unusual[segment, compared.columns[name]], segment, name)
        for name in compared.quantities[fault.fact].upstream
        if name in compared.columns
        for segment in np.flatnonzero(compared.shortfall[:, compared.columns[name]] >= 1).tolist()
    ]
    if not links or max(links)[0] < unusual[effect[0], compared.columns[effect[1]]] - _OWN_LINK:
        return fault
    _, segment, fact = max(links)
    return up_the_chain(losses, replace(fault, segment=segment, fact=fact, effect=effect))


def fact_costs(losses: Losses) -> Array | None:
    """Return what the regression says that each fact's difference costs [S, Q], or None without one."""
    compared, regression = losses.compared, losses.costs.regression
    if regression is None:
        return None
    own, reference = (
        regression.fact_costs(compared.facts, s.mean) for s in (compared.own, compared.reference)
    )
    return own - reference


def _fact_sizes(losses: Losses) -> Array:
    """Return how much worse each possible cause is than the reference's [S, Q]. A size below 1 is ignored.

    With a clock, the unit is the fact's smallest reported difference. With a regression, the size is the
    fact's estimated cost, in multiples of the smallest such cost.
    """
    compared = losses.compared
    if (costs := fact_costs(losses)) is not None:
        costs = np.where(compared.differs & (costs > 0), costs, np.nan)
        return np.asarray(costs / np.fmin.reduce(costs, axis=None))
    quantities = compared.quantities.values()
    undeclared = [quantity.better == 0 and quantity.near is None for quantity in quantities]
    worse = np.where(undeclared, np.abs(compared.difference.value), compared.improvement)
    sizes = worse / compared.min_reported_difference * [quantity.cause for quantity in quantities]
    for column, quantity in enumerate(quantities):
        if quantity.requires:
            sizes[:, column] *= sizes[:, compared.columns[quantity.requires]] >= 1
    return np.asarray(sizes)
