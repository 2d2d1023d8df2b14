"""The facts of a swing: when each link of the chain starts, peaks and stops, and which links feed which.

Times are places on the axis, where 0 is the torso's top speed. The advice reads these through `sports.facts`.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sports.baseball.swings import PEAK_SPANS, STRETCHING, THIGH_BRACED, Peaks, within
from sports.facts import Facts, Quantity
from sports.layout import Layout
from sports.signals import Channels
from sports.spec import DomainSpec, ShownUnit

_STRIDE, _HIPS, _SHOULDERS, _CONTACT, _FINISH = -0.3, -0.1, 0.0, 0.1, 0.25  # s: a moment of each phase
_CHAIN = "kinematic_chain"
_MILLISECONDS = ShownUnit(unit="ms", factor=1000)


def _moment(label: str, order: str, better: int = 0, subskill: str = _CHAIN, drill: int = 0) -> Quantity:
    """Return the definition of a fact that is a time in the swing, such as when the hips start to turn.

    `order` begins the sentence of advice. If `better` is 0, neither earlier nor later is known to be better,
    and the fact is never given as advice.
    """
    return Quantity(
        label,
        "s",
        0.005,
        f"{order} {{}} later",
        f"{order} {{}} sooner",
        better,
        subskills=(subskill,),
        drill=drill,
        cause=bool(better),
        place=True,
        shown=_MILLISECONDS,
    )


def _turning(label: str, order: str, *upstream: str) -> Quantity:
    """Return the definition of a fact that is a body segment's peak rotation speed.

    `order` begins the sentence of advice, and `upstream` names the facts earlier in the kinematic chain that
    contribute to this speed.
    """
    more, less = f"{order} {{}} faster", f"{order} {{}} slower"
    return Quantity(label, "deg/s", 15, more, less, 1, subskills=(_CHAIN,), drill=1, upstream=upstream)


def _moving(label: str, order: str) -> Quantity:
    return replace(_turning(label, order), unit="m/s", min_reported_difference=0.2, cause=False)


_SEPARATION = Quantity(
    "Hip-shoulder separation",
    "deg",
    1.5,
    "let the hips get {} further ahead of the shoulders",
    "keep the hips {} closer to the shoulders",
    1,
    subskills=(_CHAIN,),
    channel="pelvis_speed",
)
_BRACE = Quantity(
    "Lead leg brace",
    "%",
    4,
    "brace the lead leg, shedding {} more of the thigh's speed",
    "shed {} less of the lead thigh's speed",
    1,
    subskills=("thigh_pausing",),
    channel="thigh_speed",
)
_PHASED = {
    "thigh_start": (_STRIDE, _moment("Lead thigh starts", "start the lead thigh")),
    "thigh_peak_at": (_STRIDE, _moment("Lead thigh peaks", "reach the lead thigh's top speed")),
    "thigh_peak_speed": (
        _STRIDE,
        replace(_turning("Lead thigh speed", "move the lead thigh"), better=0, cause=False),
    ),
    # Slow hips pass half of their peak sooner than quick ones, so an early start is no merit.
    "pelvis_start": (_HIPS, _moment("Hips start", "start the hips")),
    "separation": (_HIPS, _SEPARATION),
    "pelvis_peak_at": (_HIPS, _moment("Hips peak", "reach the hips' top speed")),
    "pelvis_peak_speed": (_HIPS, _turning("Hip speed", "turn the hips", "thigh_brace")),
    "torso_start": (_SHOULDERS, _moment("Shoulders start", "start the shoulders")),
    "pelvis_stop": (_SHOULDERS, _moment("Hips stop", "stop the hips", -1, "pelvis_pausing")),
    "torso_peak_at": (_SHOULDERS, _moment("Shoulders peak", "reach the shoulders' top speed")),
    "torso_peak_speed": (
        _SHOULDERS,
        _turning("Shoulder speed", "turn the shoulders", "pelvis_peak_speed", "separation", "pelvis_stop"),
    ),
    "thigh_brace": (_CONTACT, _BRACE),
    "thigh_stop": (_CONTACT, _moment("Lead thigh stops", "stop the lead thigh")),
    "arm_start": (_CONTACT, _moment("Arm starts", "start the arm")),
    "hand_start": (_CONTACT, _moment("Hands start", "let the hands go", 1, drill=2)),
    "arm_peak_at": (_CONTACT, _moment("Arm peaks", "reach the arm's top speed")),
    "arm_peak_speed": (
        _CONTACT,
        _turning(
            "Arm speed", "swing the arm", "torso_peak_speed", "pelvis_peak_speed", "separation", "hand_start"
        ),
    ),
    "hand_peak_at": (_CONTACT, _moment("Hands peak", "reach the hands' top speed")),
    "hand_peak_speed": (_CONTACT, _moving("Hand speed", "move the hands")),
    "bat_start": (_CONTACT, _moment("Bat starts", "start the bat")),
    "bat_peak_at": (_CONTACT, _moment("Bat peaks", "reach the bat's top speed")),
    "bat_peak_speed": (_CONTACT, _moving("Bat speed", "move the bat")),
    "torso_stop": (_FINISH, _moment("Shoulders stop", "stop the shoulders")),
    "arm_stop": (_FINISH, _moment("Arm stops", "stop the arm")),
    "hand_stop": (_FINISH, _moment("Hands stop", "stop the hands")),
    "bat_stop": (_FINISH, _moment("Bat stops", "stop the bat")),
}
QUANTITIES = {
    name: replace(
        quantity, channel=quantity.channel or f"{name.split('_')[0]}_speed", peak=name.endswith("_peak_at")
    )
    for name, (_, quantity) in _PHASED.items()
}


class SwingFacts:
    """Measures the facts of aligned swings: when each body segment starts, peaks and stops, and how fast."""

    def read(self, spec: DomainSpec, layout: Layout, trials: Channels, *, times_only: bool = False) -> Facts:
        axis = np.array(layout.axis.values)
        found: Channels = {}
        for link, span in PEAK_SPANS.items():
            if (speed := trials.get(f"{link}_speed")) is not None:
                peaks = Peaks(axis, speed, span)
                moments = {
                    "start": peaks.start,
                    "peak_at": peaks.time,
                    "peak_speed": peaks.speed,
                    "stop": peaks.stop,
                }
                found |= {f"{link}_{name}": values for name, values in moments.items()}
        if "pelvis_speed" in trials and "torso_speed" in trials:
            gaining = np.nan_to_num(trials["pelvis_speed"] - trials["torso_speed"])
            ahead = gaining[:, within(axis, STRETCHING)].cumsum(1) * (axis[1] - axis[0])
            most = (ahead - np.minimum.accumulate(ahead, 1)).max(1)
            found["separation"] = np.where(np.isnan(found["pelvis_peak_speed"]), np.nan, most)
        if "thigh_speed" in trials:
            braced = trials["thigh_speed"][:, within(axis, THIGH_BRACED)].mean(1)
            found["thigh_brace"] = 100 * (1 - braced / found["thigh_peak_speed"])

        starts = [segment.start for segment in layout.segments]
        phased = {}
        for name, values in found.items():
            phased[name] = np.full((len(values), len(starts)), np.nan)
            phased[name][:, np.searchsorted(starts, _PHASED[name][0], side="right") - 1] = values
        return Facts.of(QUANTITIES, phased)

    def measured(self, channels: Collection[str]) -> dict[str, str]:
        if "torso_speed" not in channels or "hand_speed" in channels:
            return {}
        return {_CHAIN: "How the hips lead the shoulders: nothing tracks the hands."}
