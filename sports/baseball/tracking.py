"""Tracking faults in one signal: freezes, jumps and gaps. No body starts or stops within a frame."""

import numpy as np
from scipy.ndimage import binary_dilation, median_filter, uniform_filter1d

from sports.baseball.filtering import MAX_GAP, MIN_FRAMES
from sports.signals import Mask, median, runs
from sports.trial import Array

JUMP = 0.02  # m in one frame, beyond what the frames around it move
JUMP_LEEWAY = 3.0  # times the usual change of velocity nearby, which is large in a fast curve or in noise
JUMP_SPREAD = 1.5  # s
FRAME = 0.01  # s. Within longer frames a body can lose more than the least speed
RUN_UP = 3  # steps
FAST = 3.0  # times the least speed, from which two frames of standing still are proof enough
QUIET = 0.1  # of the jitter before and after
CREEP = 0.25  # of the least speed: what rounding adds to a signal that stands still
LEAST_STALL = 0.03  # s, and three frames
STILL = (0.04, 0.15)  # of the speed before, for a stop that is just too sudden and for one far too sudden
SUDDEN = 250.0  # times the least speed, lost in a second: far too sudden
LEAP = 1.6  # times the next steps
LONE_LEAP = 5.0  # times the least speed, for a leap that is the only sign of a freeze
LEAST_LEAP = 0.004  # m
SNAP = 10.0  # deg in one frame, beyond what the frames around it turn


def stalled(time: Array, steps: Array, least_speed: float) -> Mask:
    """Frames in which a signal stood still, having stopped dead from at least that speed or set off at it.

    `steps` are how far it moves between frames. Unless it then leaps to where it should be, a tracker
    catches up slowly, so the frames that follow are marked too, and too many to be bridged.
    """
    seconds = np.diff(time)
    frame, velocity = median(seconds), steps / seconds
    speed = np.abs(velocity)
    still = _after_dead_stops(velocity, least_speed, frame)
    still |= _after_dead_stops(velocity[::-1], least_speed, frame)[::-1]
    leaps = _leaps(speed, LEAP * least_speed)
    for run in runs(speed <= CREEP * least_speed):
        leapt = run.stop - run.start > 1 and leaps[run.stop] and speed[run.stop] > LONE_LEAP * least_speed
        still[run] |= leapt or (frame <= 2 * FRAME and _is_too_quiet(speed, run))
    marked = np.append(False, still)
    for run in runs(still):
        if not leaps[run.stop]:
            marked[run.stop : run.stop + max(run.stop - run.start, round(MAX_GAP / frame)) + 1] = True
    return marked


def _is_too_quiet(speed: Array, run: slice) -> bool:
    """Even where a segment hardly moves, a freeze shows: its jitter stops at once, and returns at once."""
    if run.stop - run.start < 2 * RUN_UP or run.start < RUN_UP or run.stop + RUN_UP > len(speed):
        return False
    around = speed[run.start - RUN_UP : run.start], speed[run.stop : run.stop + RUN_UP]
    limit = QUIET * min(map(median, around))
    if not (ends := max(median(speed[run][:RUN_UP]), median(speed[run][-RUN_UP:]))) < limit:
        return False
    return bool(max(ends, np.quantile(speed[run], 0.75)) < min(limit, np.min(around)))


def _leaps(steps: Array, least: float) -> Mask:
    """Steps far longer than the two that follow, with one more element for the end."""
    padded = np.append(steps, np.zeros(3))
    return np.asarray(padded[:-2] > np.fmax(LEAP * np.fmax(padded[1:-1], padded[2:]), least))


def _after_dead_stops(velocity: Array, least_speed: float, frame: float) -> Mask:
    still, speed = np.zeros(len(velocity), bool), np.abs(velocity)
    if len(speed) < RUN_UP + 3:
        return still
    # The speed that was kept up, which is little or none where it was already falling, or was noise.
    run_up = np.array([velocity[step : step - RUN_UP - 2] for step in range(RUN_UP)])
    run_up *= np.sign(run_up[-1])
    before = run_up.min(axis=0) + np.minimum(run_up[1:] - run_up[:-1], 0).sum(axis=0)
    limits = before * np.clip(STILL[1] * before / frame / (SUDDEN * least_speed), *STILL)
    after = np.maximum(speed[RUN_UP + 1 : -1], speed[RUN_UP + 2 :])
    at_once = np.maximum(speed[RUN_UP:-2], speed[RUN_UP + 1 : -1]) <= limits
    fast_enough = before >= least_speed * max(1, frame / FRAME)
    for at in np.flatnonzero(fast_enough & (at_once | (after <= limits))):
        start = end = at + RUN_UP + (not at_once[at])
        limit = max(limits[at], CREEP * least_speed)
        while end < len(speed) and not still[end] and speed[end] <= limit:
            end += 1
        exact = speed[start : start + 2].max() <= STILL[0] * before[at] and before[at] >= FAST * least_speed
        frames = MAX_GAP / frame if not at_once[at] else 2 if exact else max(3, LEAST_STALL / frame)
        still[start:end] = end - start >= frames
    return still


def held_until_snap(time: Array, turns: Array, least_speed: float) -> Mask:
    """Frames in which a heading stood still but for jitter, until it snapped to where the body had turned."""
    held, frame = np.zeros(len(time), bool), median(np.diff(time))
    heading, span = np.nancumsum(np.append(0, turns)), max(round(MAX_GAP / frame), RUN_UP)
    slow = np.abs(heading[span:] - heading[:-span]) < least_speed * span * frame / 2
    snaps = np.append(np.abs(turns - median_filter(np.nan_to_num(turns), 5)) > SNAP, False)
    for run in runs(slow):
        end = run.stop + span
        held[run.start : end] |= snaps[end - 1]
    return held


def repeated(positions: Array) -> Mask:
    """Frames in which a tracker repeated a position. A true standstill neither starts nor ends in a leap."""
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if len(moves := np.flatnonzero(steps != 0)) == len(steps):
        return np.zeros(len(positions), bool)
    jumps = np.concatenate([[False], steps[moves] > JUMP, [False]])
    passed = np.searchsorted(moves, np.arange(len(steps)))
    leaps = _leaps(steps[moves], LEAST_LEAP)
    return np.append(False, (steps == 0) & (jumps[passed] | jumps[passed + 1] | leaps[passed]))


def without_jumps(time: Array, positions: Array) -> tuple[Array, Mask]:
    """A marker's path with its jumps taken out, and the frames in which it jumped."""
    seen = np.isfinite(positions).all(axis=1)
    marked = np.zeros(len(time), bool)
    if seen.sum() < MIN_FRAMES:
        return positions, marked
    when, seconds = time[seen], np.diff(time[seen])[:, None]
    velocity = np.diff(positions[seen], axis=0) / seconds
    usual = median_filter(velocity, (5, 1), mode="mirror")
    frame = median(seconds[:, 0])
    change = median_filter(np.linalg.norm(np.diff(velocity, axis=0, append=usual[-1:]), axis=1), 11)
    departure = np.linalg.norm(velocity - usual, axis=1) / (JUMP / frame + JUMP_LEEWAY * change)
    departure /= np.maximum(seconds[:, 0] / frame, 1) ** 2  # within a gap the velocity may truly have changed
    if not (departure > 1).any():
        return positions, marked
    # A jump out is often followed by a smaller one back, which goes with it.
    jumped = binary_dilation(departure > 1, iterations=2) & (departure > 0.4)
    if jumped.all():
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
