"""Tracking faults in one signal: freezes, jumps and gaps. No body starts or stops within a frame."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation, median_filter, uniform_filter1d

from sports.baseball.signals import MAX_GAP, MIN_FRAMES
from sports.trial import Array

Mask = NDArray[np.bool_]

JUMP = 0.02  # m in one frame, beyond what the frames around it move
JUMP_LEEWAY = 3.0  # times the usual change of velocity nearby, which is large in a fast curve or in noise
JUMP_SPREAD = 1.5  # s
LEAST_STALL = 0.03  # s, and three frames
STILL = (0.04, 0.15)  # of the speed before, for a stop that is just too sudden and for one far too sudden
SUDDEN = 250.0  # times the least speed, lost in a second: far too sudden
LEAP = 2.0  # times the next step


def runs(mask: Mask) -> list[slice]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, end) for start, end in edges.reshape(-1, 2)]


def stalled(time: Array, steps: Array, least_speed: float) -> Mask:
    """Frames in which a signal stood still, having stopped dead from at least that speed or set off at it.

    `steps` are how far it moves between frames. Unless it then leaps to where it should be, a tracker
    catches up slowly, so the frames that follow are marked too, and too many to be bridged.
    """
    frame = float(np.median(np.diff(time)))
    speed, width = np.abs(steps) / np.diff(time), max(3, round(LEAST_STALL / frame))
    still = _after_dead_stops(speed, least_speed, frame, width)
    still |= _after_dead_stops(speed[::-1], least_speed, frame, width)[::-1]
    marked = np.append(False, still)
    for run in runs(still):
        following = speed[run.stop : run.stop + 2]
        if not (len(following) == 2 and following[0] > LEAP * following[1]):
            marked[run.stop : run.stop + max(run.stop - run.start, round(MAX_GAP / frame)) + 1] = True
    return marked


def _after_dead_stops(speed: Array, least_speed: float, frame: float, width: int) -> Mask:
    still = np.zeros(len(speed), bool)
    if len(speed) < width + 2:
        return still
    before = np.minimum(speed[: -width - 1], speed[1:-width])
    limit = before * np.clip(STILL[1] * before / frame / (SUDDEN * least_speed), *STILL)
    starts = np.flatnonzero((before >= least_speed) & (speed[2 : len(limit) + 2] <= limit)) + 2
    for start in starts:
        if not still[start] and (speed[start : start + width] <= limit[start - 2]).all():
            end = start + width
            while end < len(speed) and speed[end] <= limit[start - 2]:
                end += 1
            still[start:end] = True
    return still


def repeated(positions: Array) -> Mask:
    """Frames in which a tracker repeated a position. A true standstill neither starts nor ends in a leap."""
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    moves = np.flatnonzero(steps != 0)
    leaps = np.concatenate([[False], steps[moves] > JUMP, [False]])
    passed = np.searchsorted(moves, np.arange(len(steps)))
    return np.append(False, (steps == 0) & (leaps[passed] | leaps[passed + 1]))


def without_jumps(time: Array, positions: Array) -> tuple[Array, Mask]:
    """A marker's path with its jumps taken out, and the frames in which it jumped."""
    seen = np.isfinite(positions).all(axis=1)
    marked = np.zeros(len(time), bool)
    if seen.sum() < MIN_FRAMES:
        return positions, marked
    when, seconds = time[seen], np.diff(time[seen])[:, None]
    velocity = np.diff(positions[seen], axis=0) / seconds
    usual = median_filter(velocity, (5, 1), mode="mirror")
    frame = float(np.median(seconds))
    change = median_filter(np.linalg.norm(np.diff(velocity, axis=0, append=usual[-1:]), axis=1), 11)
    departure = np.linalg.norm(velocity - usual, axis=1) / (JUMP / frame + JUMP_LEEWAY * change)
    # A jump out is often followed by a smaller one back, which goes with it.
    jumped = binary_dilation(departure > 1, iterations=2) & (departure > 0.4)
    if not jumped.any() or jumped.all():
        return positions, marked
    bridged = [np.interp(when[1:], when[1:][~jumped], axis[~jumped]) for axis in velocity.T]
    shift = np.cumsum((velocity - np.column_stack(bridged)) * seconds, axis=0)
    shift = np.vstack([np.zeros(3), shift])
    # The marker still has to reach its new place: it does so too slowly to count as speed.
    slow = uniform_filter1d(shift, min(round(JUMP_SPREAD / frame), len(shift)), axis=0, mode="nearest")
    positions = positions.copy()
    positions[seen] -= shift - slow
    marked[seen] = np.append(False, jumped)
    return positions, marked
