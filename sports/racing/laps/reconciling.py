"""Check a file's marks of the line against its position or, without that, against the driving itself."""

from dataclasses import replace

import numpy as np

from sports.racing.laps.marks import Marks
from sports.racing.laps.outing import Outing
from sports.racing.laps.passes import TRACK_WIDTH, returns
from sports.racing.laps.repeats import SEARCH, aligned_marks
from sports.racing.laps.stretch import LENGTH_TOLERANCE
from sports.signals import Indexes, Mask, median
from sports.trial import Array

POSITION_ERROR = 1.5  # m from lap to lap, besides what lies between two fixes
SLOW_RECEIVER = 5.0  # m more for each second between fixes, as such receivers are poor ones
DRIVING_ERROR = 4.0  # m, where the driving around two marks is just alike
UNLIKE_ERROR = 60.0  # m more, for each unit of correlation that it lacks
ODOMETER_ERROR = 0.0015  # of a lap, by which a driver's lines differ in length
ALIKE = 0.8  # the least correlation that checks a mark
ODD_CORNER = 2.5  # times those errors that one lone mark may be off, as after running wide
GOOD_ENOUGH = 0.25  # s within which the driving must show a mark, to stand in for it
DISPUTE = 0.5  # s between two signals' lap times
BETTER = 1.5  # times as near to the check that a second signal must be, if it passes
FAR_BETTER = 3.0  # and if it fails too


def reconciled(signals: list[Marks], outing: Outing, length: float) -> Marks:
    """The first signal that the check bears out. Failing that, the first, with its wrong marks moved."""
    first = repaired(signals[0], outing, length)
    found, error = _check(first.moments, outing, length)
    checked = np.isfinite(error)
    if np.count_nonzero(checked) < 2:
        rivals = [one for one in signals[1:] if len(one.moments) >= len(signals[0].moments)]
        return _disputed(first, rivals, outing)
    against = "speed trace" if outing.position is None else "position"
    misses = _misses(first, found, outing)
    # It takes more to overrule a mark than the check's own error.
    allowed = error + (not first.timed) * outing.interval * np.interp(found, outing.time, outing.speed)
    allowed += ODOMETER_ERROR * length * (outing.position is None)
    usual, guesses = median(misses[checked]), np.isin(first.moments, first.unsure)
    wrong, erratic = _wrong(misses, allowed, guesses, outing)
    if outing.position is None:
        # Corners are taken early or late, but a lap's length hardly varies.
        sure = checked & ~guesses
        if BETTER * _length_spread(misses, found, sure, outing) < _length_spread(
            0 * misses, found, sure, outing
        ):
            wrong, erratic = np.zeros_like(wrong), False

    for other in (repaired(one, outing, length) for one in signals[1:]):
        theirs = _misses(other, found, outing)
        both = checked & (np.abs(theirs) < SEARCH * length)
        if np.count_nonzero(both) < 2:
            continue
        passes = not _wrong(theirs[both], allowed[both], guesses[both], outing)[0].any()
        worst = [_worst_miss(one[both], allowed[both]) for one in (misses, theirs)]
        is_nearer = wrong.any() and worst[0] > worst[1] * (BETTER if passes else FAR_BETTER)
        spreads = [_length_spread(one, found, both & ~guesses, outing) for one in (misses, theirs)]
        is_evener = spreads[0] > FAR_BETTER * spreads[1] + ODOMETER_ERROR * length
        if is_nearer or (is_evener and outing.position is None and other.signal != "lap counter"):
            note = (
                f"The file's {first.signal} and its {against} disagree, so its {other.signal} cut the laps."
            )
            return replace(other, notes=(*other.notes, note)) if other.signal != first.signal else other
    if not (wrong | guesses).any():
        return first

    replaced = wrong | guesses | erratic
    moments = np.where(checked & replaced, outing.when(outing.driven(found) + usual), first.moments)
    notes = first.notes
    if wrong.any() and first.signal:
        worst = np.abs(moments - first.moments)[wrong].max()
        notes += (
            f"The file's {first.signal} and its {against} disagree by up to {worst:.1f} s on when the line "
            f"is crossed. Laps were cut by the {against} there.",
        )
    if outing.position is None and first.signal:
        checked = error < GOOD_ENOUGH * np.interp(moments, outing.time, outing.speed)
    unsure = tuple(moments[replaced & ~checked])
    return replace(first, moments=moments, timed=first.timed and not erratic, unsure=unsure, notes=notes)


def _wrong(misses: Array, allowed: Array, guesses: Mask, outing: Outing) -> tuple[Mask, bool]:
    """Which marks the check overrules, and whether they are so many that none can be trusted."""
    checked = np.isfinite(allowed)
    off = np.abs(misses - median(misses[checked]))
    wrong = (off > allowed / 2) & ~guesses & (_worst_miss(misses[checked], allowed[checked]) > 1)
    erratic = bool(np.count_nonzero(wrong) > max(np.count_nonzero(checked) / 3, 1))
    if outing.position is None and not erratic:
        wrong &= off > ODD_CORNER * allowed
    return wrong, erratic


def _length_spread(misses: Array, found: Array, sure: Mask, outing: Outing) -> float:
    """The metres by which laps would usually differ in length, between marks that miss `found` by so much."""
    lengths = np.diff(outing.driven(found) + misses)[sure[1:] & sure[:-1]]
    return float(np.abs(lengths - median(lengths)).mean()) if lengths.size else 0.0


def _worst_miss(misses: Array, allowed: Array) -> float:
    """How far the worst lap is off, in multiples of what is allowed. A slow drift of GPS harms no lap."""
    return float((np.abs(np.diff(misses)) / np.maximum(allowed[1:], allowed[:-1])).max())


def repaired(marks: Marks, outing: Outing, length: float) -> Marks:
    """Without the marks that fall inside a lap, and with those that were missed, which are unsure."""
    moments, driven = marks.moments, outing.driven(marks.moments)
    kept, added, index = list(moments[:1]), list[float](), 0
    while index < len(moments) - 1:
        after = min(max(int(driven.searchsorted(driven[index] + length)), index + 1), len(moments) - 1)
        nearest = min(max(after - 1, index + 1), after, key=lambda i: abs(driven[i] - driven[index] - length))
        if abs((driven[nearest] - driven[index]) / length - 1) > LENGTH_TOLERANCE:
            nearest = index + 1
        laps = (driven[nearest] - driven[index]) / length
        if 1.5 < laps < nearest - index + 4 and abs(laps - round(laps)) < LENGTH_TOLERANCE:
            added.extend(outing.when(np.linspace(driven[index], driven[nearest], round(laps) + 1)[1:-1]))
        kept.append(moments[nearest])
        index = nearest
    notes = marks.notes
    if marks.signal and (added or len(kept) < len(moments)):
        notes += (
            f"Repaired the file's {marks.signal}: {len(moments) - len(kept)} of its marks fell inside a lap, "
            f"and it missed {len(added)}.",
        )
    return replace(marks, moments=np.sort(kept + added), unsure=(*marks.unsure, *added), notes=notes)


def _check(moments: Array, outing: Outing, length: float) -> tuple[Array, Array]:
    """When the car was at one and the same place near each mark, and how many metres that may be off."""
    unchecked = np.full(len(moments), np.inf)
    if outing.position is None:
        if outing.odometer[-1] < 1.2 * length:
            return moments, unchecked
        found, similarity = aligned_marks(outing, moments, length)
        error = (DRIVING_ERROR + UNLIKE_ERROR * (1 - similarity)) * max(1, length / 4000)
        return found, np.where(similarity > ALIKE, error, np.inf)
    # The quickest laps start on the track, and not in the pit lane.
    starts = moments[np.argsort(np.diff(moments) / np.diff(outing.driven(moments)))]
    found, aside = max((returns(outing, start) for start in starts[:3]), key=lambda passes: len(passes[0]))
    if not found.size:
        return moments, unchecked
    nearest = _nearest(found, moments)
    found, aside = found[nearest], aside[nearest]
    near = np.abs(outing.driven(found) - outing.driven(moments)) < SEARCH * length
    # A pass that is further to the side than a driver's line explains is as far off along the track.
    error = POSITION_ERROR + np.maximum(aside - TRACK_WIDTH / 3, 0)
    error += outing.fix_interval * (SLOW_RECEIVER + 0.6 * np.interp(found, outing.time, outing.speed))
    return np.where(near, found, moments), np.where(near, error, np.inf)


def _misses(marks: Marks, found: Array, outing: Outing) -> Array:
    """The metres by which each mark is late."""
    return np.asarray(outing.driven(marks.moments[_nearest(marks.moments, found)]) - outing.driven(found))


def _disputed(first: Marks, others: list[Marks], outing: Outing) -> Marks:
    """With nothing to check against, two signals that give different lap times leave the laps unsure."""
    rivals = [one for one in others if one.signal not in (first.signal, "lap counter")]
    gaps = [
        np.abs(np.diff(one.moments[_nearest(one.moments, first.moments)] - first.moments)).max()
        for one in rivals
    ]
    if first.signal != "beacons" and gaps and min(gaps) > DISPUTE + 2 * outing.interval:
        return replace(first, unsure=tuple(first.moments))
    return first


def _nearest(moments: Array, targets: Array) -> Indexes:
    return np.asarray(np.searchsorted((moments[1:] + moments[:-1]) / 2, targets))
