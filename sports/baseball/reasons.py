"""What an upload's answer says of the swings and metrics that do not count, and why."""

import numpy as np

from sports.baseball import metrics
from sports.baseball.finding import HIDDEN_SECONDS, SHAPE_SECONDS, Swing
from sports.baseball.motion import Motion
from sports.formats.decoding import listing
from sports.signals import runs
from sports.spec import DomainSpec
from sports.trial import Trial

MAX_LISTED = 8
MAYBE_RECOIL = (
    "A gap nearby may hide a swing, and this turn is slow enough to be its backswing or recoil. "
    "Restore it if it was a swing."
)


def why_skipped(swing: Swing, motion: Motion, spec: DomainSpec, measured: dict[str, float]) -> str | None:
    by_bat = spec.performance.metric == "bat_speed"
    if by_bat and "bat_speed" not in measured and "bat_speed" not in swing.channels:
        return "This domain measures bat speed, and no bat was tracked. Map the marker on its end to bat."
    needed = {"pelvis_peak_speed", "torso_peak_speed"} | ({"hand_speed"} & swing.channels.keys())
    if needed | ({"bat_speed"} if by_bat else set()) <= measured.keys():
        return MAYBE_RECOIL if swing.maybe_recoil else None
    if unseen := motion.unseen(swing.event - SHAPE_SECONDS, swing.event + SHAPE_SECONDS):
        return f"The recording has too long a gap during this swing, in {listing(unseen)}."
    return "The recording starts or ends during this swing."


def why_no_swing(motion: Motion) -> str:
    fastest = np.nan_to_num(np.abs(motion.channels["torso_speed"])).max()
    unseen = motion.unseen(motion.grid.time[0], motion.grid.time[-1])
    gaps = f" There are long gaps in {listing(unseen)}." if unseen else ""
    return (
        f"No swing was found. The torso turns at {fastest:.0f} deg/s at most, and never in a swing's shape: "
        f"fast and far round, with the hands passing the hips. Bunts do not count.{gaps} "
        "Check the units, and upload a recording that holds a whole swing."
    )


def why_hidden(moment: float, motion: Motion) -> str:
    unseen = motion.unseen(moment - 2 * HIDDEN_SECONDS, moment + 2 * HIDDEN_SECONDS)
    return f"The recording has too long a gap during what seems to be a swing, in {listing(unseen)}."


def omissions(swings: list[Swing], trials: list[Trial], motion: Motion) -> list[str]:
    """The metrics that a swing which counts would have, had all of it been seen."""
    notes = []
    for swing, trial in zip(swings, trials, strict=True):
        possible = (name for name, needed in metrics.NEEDS.items() if swing.channels.keys() >= {*needed})
        if not trial.skipped and (missing := [name for name in possible if name not in trial.metrics]):
            unseen = motion.unseen(swing.event - SHAPE_SECONDS, swing.event + SHAPE_SECONDS)
            cause = f"there is a gap in {listing(unseen)}" if unseen else "too little of it was recorded"
            notes.append(f"The swing at {swing.event:.1f} s has no {listing(missing)}: {cause}.")
    if len(notes) > MAX_LISTED:
        notes[MAX_LISTED:] = [f"So it is with {len(notes) - MAX_LISTED} more."]
    return notes


def long_gaps(motion: Motion) -> list[str]:
    """A swing can lie wholly within one of these, and leave no sign."""
    time = motion.grid.time
    gaps = runs(np.isnan(motion.channels["torso_speed"]))
    spans = listing([f"{time[gap.start]:.1f} to {time[gap.stop - 1]:.1f} s" for gap in gaps], MAX_LISTED)
    return [f"The torso was not seen, so no swing could count, from {spans}."] if gaps else []
