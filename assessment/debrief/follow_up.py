"""What came of the last outing's focus."""

import numpy as np

from assessment.debrief.advice import advice
from assessment.debrief.answers import FollowUp
from assessment.debrief.causes import Fault
from assessment.debrief.change import changes
from assessment.debrief.intervals import Estimates
from assessment.debrief.review import Review
from assessment.debrief.words import amount, sentence
from assessment.reference import slower
from assessment.statistics import ALPHA

_BORNE_OUT = 0.002  # a p-value: small, since a fact goes with its time and so shares much of its noise


def follow_up(before: Review, now: Review) -> list[FollowUp]:
    """A gain counts if it is beyond noise with all the items allowed for, or if it is so by itself and the
    fact that was blamed has clearly moved the same way."""
    spec, focus = now.spec, before.focus
    if not focus:
        return []
    gap, moves = changes(before, now)
    p_values, strict = gap.p_value(), ALPHA / len(focus)
    gain = Estimates(gap.value, gap.value - gap.margin(), gap.value + gap.margin(), p_values < ALPHA)
    # With a clock, the other segments show what the conditions did. Without one, nothing does.
    then, today = (review.selection.used[-1].conditions for review in (before, now))
    unjudged = not now.losses.costs.timed and then != today
    # Rain can turn a flat-out kink into a corner, and the other segments do not show that. So a change in the
    # direction of the day's is not claimed. Unless conditions are declared, a quicker day may be learning.
    worse_day = slower(spec, now.selection.used, before.selection.used) > 0
    better_day = then != today and slower(spec, before.selection.used, now.selection.used) > 0
    items = []
    for fault in focus:
        index, name, borne_out = fault.segment, before.spoken[fault.segment], False
        if fault.cause is not None and (move := moves.get(before.keys[fault.cause])):
            toward = np.sign(move.value[index] * before.change(index, fault.cause))
            borne_out = toward == np.sign(gap.value[index]) and move.p_value()[index] < _BORNE_OUT
        stands_out = bool(gain.clear[index] and (p_values[index] < strict or borne_out))
        confounded = unjudged or (stands_out and (better_day if gap.value[index] > 0 else worse_day))
        changed = stands_out and not confounded
        if (estimate := gain.at(index)) is None:
            text = f"too few {spec.display.trial}s show {name} to tell whether it changed"
        elif confounded:
            text = f"a change in {name} cannot be told from the change of conditions"
        elif changed:
            way = "better" if estimate.value > 0 else "worse"
            text = f"{name} is {way} than last time by {amount(spec, estimate.value)}"
            text += _moved(before, now, fault) if borne_out and not (worse_day or better_day) else ""
        else:
            text = f"{name} has not clearly changed"
        items.append(
            FollowUp(
                segment=before.names[index],
                cause=before.cause(fault),
                advice=advice(before, fault),
                gain=estimate,
                changed=changed,
                text=sentence(text),
            )
        )
    return items


def _moved(before: Review, now: Review, fault: Fault) -> str:
    key = before.cause(fault) or ""
    quantity = before.losses.costs.facts.quantities[key]
    if key not in now.keys:
        return ""
    old, new = (quantity.text(r.spec, r.losses.own[fault.segment, r.keys.index(key)]) for r in (before, now))
    return f" ({quantity.label.lower()} from {old} to {new})" if "nan" not in new and old != new else ""
