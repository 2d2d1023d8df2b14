"""Finds and repairs the errors that cameras and trackers add to a movement, in any sport.

Baseball and declared sports call these functions between reading a capture and measuring it. The first half
of the module relies on smoothness: a body's velocity changes gradually, so random change from frame to frame
is noise, and a sudden change far above the noise is a fault of the tracker or of the video's clock. The
second half relies on anatomy: a bone keeps its length, and left stays left.

A signal here is an array of [frames] or [frames, axes], with NaN where the marker was not seen.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

import numpy as np
import scipy
from scipy.ndimage import (
    binary_dilation,
    maximum_filter1d,
    median_filter,
    minimum_filter1d,
    percentile_filter,
    uniform_filter1d,
)

from sports import InputError
from sports.formats.decoding import tally
from sports.formats.markers.capture import MARKERS, SIDES
from sports.signals import Array, Channels, Indexes, Mask, median, robust_sd, runs

MIN_FRAMES = 8
MAX_GAP = 0.1  # the longest gap in a path that is interpolated, in seconds
NEARBY = 11  # the window, in frames, for a signal's typical change of velocity

# Noise and smoothing
# The range of the low-pass cutoff in Hz. The highest suits laboratory markers.
MAX_CUTOFF, MIN_CUTOFF = 12.0, 3.0
HARMLESS_NOISE = 0.028  # the fraction of peak speed that noise may reach before the cutoff is lowered
PEAK_SECONDS = 0.1  # the window over which peak speed is averaged

# Frame timing
REPEAT_SHARE = 0.15  # a step below this fraction of its neighbours marks a repeated frame
MAX_FRAMES_A_STEP = 4
CAMERA_RATES = (24, 25, 30, 48, 50, 60, 90, 100, 120, 180, 200, 240)  # Hz, or 0.1% less
STEP_TOLERANCE = 0.06  # the fraction by which a step may differ from its neighbours' mean, beyond noise
PHASES = 120  # how many starting phases are tried for a frame rate conversion's cycle
MAX_MOVED = 0.25  # the mean apparent movement in repeated frames, as a fraction of a typical step
MAX_UNEXPLAINED = 0.2  # the fraction of repeats that may fit neither a conversion nor a lost frame
MIN_NOISY_REPEATS = 3  # fewer steps that seem to go nowhere may be a tracker's own faults
RETIMING_COST = 12.0  # in squared standard errors: the evidence needed to change one step's length

# Freezes, jumps and spikes
FREEZE_STEP = 0.01  # the step in seconds at which freezes are sought: a body cannot stop within it
CREEP = 0.25  # the speed that rounding gives a still signal, as a fraction of `least_speed`
QUIET = 0.1  # a signal that moves less than this fraction of its noise is not being measured
NOISE_MARGIN = 4.0  # an abrupt change of velocity exceeds this multiple of the noise
BREAK = 2.5  # an abrupt change also exceeds this multiple of the neighbouring changes
STILL = 0.1  # a standstill is slower than this fraction of the speed next to it
LEAP = 1.6  # a step this many times the following ones is a tracker catching up at once
JUMP = 0.02  # a jump moves this many metres more in one frame than the frames around it
JUMP_LEEWAY = 3.0  # a jump also exceeds this multiple of the typical change of velocity nearby
JUMP_SPREAD = 1.5  # the seconds over which a removed jump's displacement is spread
SPIKE_LEEWAY = 7.0  # a spike exceeds this multiple of the typical change of velocity nearby
PAIR_LEEWAY = 4.5  # the multiple for a pair of jumps in a position, out and soon back
MAX_SPIKE = 0.25  # the longest spike, in seconds
MAX_EXCURSION = 2.0  # the longest spike in a position that is sampled too fast to truly jump, in seconds
QUICKEST_MOVEMENT = 0.06  # no real movement is over in fewer seconds than this
MIN_SPIKE = 0.1  # the smallest spike, as a fraction of the signal's range

HIDDEN_REPEATS = (
    "The video repeats frames, as when it is converted to a higher frame rate. The keypoints' noise hides "
    "some of the repeats, and no regular cycle was found in the others, so speeds cannot be trusted. "
    "Take the keypoints from the original video, at its own frame rate."
)


def lengths(vectors: Array) -> Array:
    """Return the Euclidean length of each vector, floored just above zero so that it is safe to divide by."""
    return np.asarray(np.sqrt(np.maximum(np.einsum("...i,...i", vectors, vectors), 1e-18)))


def noise_level(signal: Array, lag: int = 1) -> float:
    """Estimate the standard deviation of a signal's measurement noise, from its fourth differences.

    Fourth differences cancel any smooth movement, and their median ignores brief fast movements and jumps.
    """
    differences = signal.reshape(len(signal), -1)
    for _ in range(4):
        differences = differences[lag:] - differences[:-lag]
    differences = differences[np.isfinite(differences).all(axis=1)]
    if len(differences) < MIN_FRAMES:
        return 0.0
    # A fourth difference has 70 times the variance of the noise in one sample.
    return float(np.sqrt(np.mean([robust_sd(axis) ** 2 for axis in differences.T]) / 70))


def low_pass(signal: Array, rate: float, cutoff: float) -> Array:
    """Apply a zero-phase Butterworth low-pass filter to each gap-free stretch of an evenly sampled signal."""
    if 2 * cutoff >= rate:
        return signal
    filtered = np.full_like(signal, np.nan)
    for run in runs(np.isfinite(signal.reshape(len(signal), -1).sum(axis=1))):
        padding = min(run.stop - run.start - 1, round(2 * rate / cutoff))
        filtered[run] = scipy.signal.filtfilt(*_butterworth(cutoff / rate), signal[run], 0, padlen=padding)
    return filtered


@lru_cache(maxsize=64)
def _butterworth(share_of_rate: float) -> tuple[Array, Array]:
    numerator, denominator = scipy.signal.butter(2, share_of_rate, fs=1)
    return numerator, denominator


def cutoff_for(path: Array, rate: float, noise: float) -> float:
    """Choose a low-pass cutoff in Hz for a noisy marker path, so that its peak speed is not biased.

    Noise raises a measured peak and smoothing lowers it. The two roughly cancel when the cutoff follows a
    power law in the ratio of peak speed to noise.
    """
    lag = min(max(round(PEAK_SECONDS * rate), 1), len(path) - 1)
    peak = np.nan_to_num(lengths(path[lag:] - path[:-lag])).max() * rate / lag
    # White noise that is filtered by `low_pass` and then differentiated has this standard deviation.
    speed_noise = 4.68 * max(noise, 1e-12) * np.sqrt(MAX_CUTOFF**3 / rate)
    return float(
        np.clip(MAX_CUTOFF * (HARMLESS_NOISE * peak / speed_noise) ** (3 / 8), MIN_CUTOFF, MAX_CUTOFF)
    )


@dataclass(frozen=True)
class FrameTiming:
    frames: Indexes  # the indexes of the frames that do not repeat the frame before
    time: Array  # the corrected time of each of these frames
    notes: list[str]


def frame_timing(time: Array, joints: Channels, needs_speeds: bool = True) -> FrameTiming:
    """Correct the frame times of a video that repeats frames, or has dropped some without marking the gap.

    The body's movement serves as a second clock: in a repeated frame nothing moves, and across a dropped
    frame every joint moves twice as far as in the neighbouring steps. If noise hides irregular repeats, the
    times cannot be corrected. That raises InputError if `needs_speeds`, and otherwise adds a note.
    """
    points = np.stack(list(joints.values()), axis=1)
    repeats, frame = _repeats(points), median(np.diff(time))
    numbers = np.round((time - time[0]) / frame)
    share, weight = _step_shares(points, numbers)
    # In noisy keypoints, a repeat still shows as a near-zero step between two normal steps.
    goes_on = np.minimum(np.roll(share, 1), np.roll(share, -1)) > 1 - MAX_MOVED
    suspected = repeats | goes_on & (np.abs(share) < MAX_MOVED) & (weight > RETIMING_COST)
    repeats = suspected if suspected.sum() >= MIN_NOISY_REPEATS else repeats
    differs = np.abs(np.nan_to_num(np.diff(points, axis=0))).sum(axis=(1, 2)) > 0
    are_noisy, padding = differs[repeats[1:]].sum() > repeats.sum() / 2, None
    if are_noisy or not _padding_factor(np.diff(numbers[~repeats])):
        cycle, padding = _conversion_repeats(share, weight, numbers, frame)
        repeats |= cycle
    frames = np.flatnonzero(~repeats)
    if len(frames) < MIN_FRAMES:
        return FrameTiming(np.arange(len(time)), time, [])
    notes = tally("Frames that repeat the one before were left out", len(time) - len(frames))
    time, waits = time[frames], np.diff(time[frames])
    stated = np.maximum(np.round(waits / frame), 1)
    if len(frames) < len(points) and (padding := padding or _padding_factor(stated)):
        stated = np.where(stated <= np.ceil(padding), 1, np.round(stated / padding))
        waits, frame = stated * frame * padding, frame * padding
        notes.append(f"The repeats are regular, so the video was taken at {1 / frame:.3g} frames a second.")
    true, certain = _frames_a_step(np.diff(points[frames], axis=0), stated)
    stretch = true / stated
    # A repeat that replaces no dropped frame adds false time, and noise may hide more such repeats.
    if are_noisy and (true < stated).sum() > max(MAX_UNEXPLAINED * (certain & (stated > 1)).sum(), 1):
        if needs_speeds:
            raise InputError(HIDDEN_REPEATS)
        notes.append(HIDDEN_REPEATS)
    if changed := np.count_nonzero(true != stated):
        notes += tally(
            "The frames are uneven, as when a video drops some. Steps that were timed again", int(changed)
        )
    if changed >= MIN_FRAMES and certain.sum() >= 4 * MIN_FRAMES:
        # Steps without enough movement to judge by have lost as many frames as the others, on average.
        stretch[~certain & (true == stated)] = true[certain].sum() / stated[certain].sum()
    # A standard frame rate is the camera's own, so the corrected clip may get longer. The clip keeps its
    # duration if its rate is not standard (and so is an average), if frames were removed regularly, or if its
    # repeats only padded a slower camera's pictures.
    is_average = np.abs(frame * np.array(CAMERA_RATES) - 1).min() > 0.0015
    if changed and (is_average or _padding_factor(true) or true.sum() < stated.sum()):
        stretch *= waits.sum() / (waits @ stretch)
    return FrameTiming(frames, time[0] + np.append(0, np.cumsum(waits * stretch)), notes)


def _repeats(points: Array) -> Mask:
    """Mark repeated video frames: those in which most joints hardly move, but do move before and after."""
    moves = np.sort(np.linalg.norm(np.diff(points, axis=0), axis=2), axis=1)  # unseen joints come last
    most = moves[np.arange(len(moves)), 3 * np.isfinite(moves).sum(axis=1) // 4]
    usual = percentile_filter(np.nan_to_num(most), 70, NEARBY, mode="mirror")
    repeats, padded = np.zeros(len(points), bool), np.append(most, [np.nan, np.nan])
    for run in runs(most <= REPEAT_SHARE * usual):
        before, after = padded[run.start - 1], padded[run.stop]
        # After a longer standstill, only a leap shows that the body went on moving.
        is_brief = run.stop - run.start < MAX_FRAMES_A_STEP or after > 2 * LEAP * padded[run.stop + 1]
        if is_brief and most[run].max() < REPEAT_SHARE * np.fmin(before, after):
            repeats[run.start + 1 : run.stop + 1] = True
    return repeats


def _step_shares(points: Array, numbers: Array) -> tuple[Array, Array]:
    """Return each frame's movement as a fraction of the typical movement around it, and a weight for each.

    The weight is the inverse of the fraction's variance, so it is small where noise outweighs the movement.
    `numbers` are the frame numbers according to the file's timestamps.
    """
    if len(points) < 2 * NEARBY:
        return np.ones(len(points)), np.zeros(len(points))
    flat = points.reshape(len(points), -1)
    own, usual = np.diff(flat, axis=0)[2:-2], (flat[5:] - flat[:-5]) / 5
    seen = np.isfinite(own + usual) & (numbers[5:] - numbers[:-5] == 5)[:, None]
    own, usual = np.where(seen, own, 0), np.where(seen, usual, 0)
    power = lengths(usual) ** 2
    share = (np.einsum("ij,ij->i", own, usual) / power).clip(-1, 3)
    variance = (lengths(own - share[:, None] * usual) ** 2) / np.maximum(seen.sum(axis=1) - 1, 1)
    signal = np.maximum(power - 3 * median(variance) * seen.sum(axis=1) / 25, 0)  # without noise's own part
    weight = np.where(seen.any(axis=1), signal / (variance + MAX_MOVED**2 * power), 0) * (power > 1e-12)
    return np.pad(share, (3, 2), constant_values=1), np.pad(weight, (3, 2))


def _conversion_repeats(
    share: Array, weight: Array, numbers: Array, frame: float
) -> tuple[Mask, float | None]:
    """Find the frames that a frame rate conversion duplicated, and the ratio of the new rate to the old.

    A pose estimator gives a slightly different pose for each copy of a picture, so a duplicate is visible
    only while the body moves fast. Those moments reveal the conversion's cycle, which then gives the other
    duplicates.
    """
    repeats, padding = np.zeros(len(share), bool), None
    best = least = MIN_FRAMES * RETIMING_COST / 2
    support = np.where(share < MAX_MOVED, weight * (1 - 2 * share), 0)
    if support.sum() < least / 2:
        return repeats, None
    # The usual rates come first, so that they win where several explain the same repeats.
    rates = list(dict.fromkeys([*CAMERA_RATES, *range(1, max(CAMERA_RATES))]))
    for rate, pulldown in product(rates, (1, 1.001, 1 / 1.001)):
        ratio = rate * pulldown * frame
        if not 1 / MAX_FRAMES_A_STEP - 0.01 < ratio < 0.99:
            continue
        # A frame is a repeat if its place in the cycle lies within a window that begins at an unknown phase.
        places, width = np.round(numbers * ratio * PHASES).astype(int) % PHASES, round((1 - ratio) * PHASES)
        windows = (np.arange(PHASES) - np.arange(PHASES)[:, None]) % PHASES < width
        total, moved = (windows @ np.bincount(places, w, PHASES) for w in (weight, weight * share))
        evidence = np.where(moved < MAX_MOVED * total, total - 2 * moved, 0)
        if evidence.max() > best + 1e-6:
            others = ~windows[evidence.argmax()][places]
            # Of so many unusual rates one may fit by chance, so it must explain many repeats, and nearly all.
            explains = support[others].sum() < MAX_UNEXPLAINED * support.sum() and evidence.max() > 2 * least
            # The frames that a conversion does not repeat move farther than usual.
            if (rate in CAMERA_RATES or explains) and weight[others] @ (share[others] - 1) > 0:
                best, padding = evidence.max(), 1 / ratio
                repeats = ~others & np.append(False, np.diff(numbers) == 1)
    return repeats, padding


def _padding_factor(counts: Array) -> float | None:
    """Return the ratio by which a conversion raised a video's frame rate, or None if repeats are irregular.

    `counts` holds how many frames each distinct picture lasts.
    """
    short = counts[counts <= MAX_FRAMES_A_STEP]
    if (longer := int(np.count_nonzero(short > 1))) < MIN_FRAMES:
        return None
    span = min(4 * len(short) // longer + MIN_FRAMES, len(short) // 2)
    sums = np.convolve(short, np.ones(span), "valid")
    regular = np.abs(sums - span * short.mean()) <= 1
    return float(sums[regular].mean() / span) if regular.mean() > 0.9 else None


def _frames_a_step(steps: Array, stated: Array) -> tuple[Array, Mask]:
    """Estimate how many real frames pass between each pair of stored frames, and where that is certain.

    Each step is regressed on the mean of its neighbours, over all coordinates. The slope should be the ratio
    of their frame counts, and the Viterbi algorithm finds the counts that explain all slopes best.
    """
    flat = steps.reshape(len(steps), -1)
    own, beside = flat[1:-1], (flat[:-2] + flat[2:]) / 2
    seen = np.isfinite(own + beside)
    own, beside = np.where(seen, own, 0), np.where(seen, beside, 0)
    # White noise adds a fifth of what it adds to `own - beside` to the regressor, and takes as much from
    # its covariance with the step. It averages out over the coordinates, which a curve or a jump does not.
    noise = float(np.quantile(lengths(own - beside) ** 2, 0.4))
    power = np.maximum(lengths(beside) ** 2 - noise / 5, noise / 10 + 1e-18)
    slope = np.maximum((np.einsum("ij,ij->i", own, beside) + noise / 5) / power, 1e-3)
    unexplained = np.maximum(lengths(own - slope[:, None] * beside) ** 2 - (1 + slope) * noise, 0)
    error = np.sqrt((unexplained / 4 + 1.5 * noise / flat.shape[1]) / power) / np.minimum(slope, 1.5)
    error = np.hypot(error, STEP_TOLERANCE)
    short = maximum_filter1d(stated, 3)[1:-1] <= MAX_FRAMES_A_STEP
    moving = minimum_filter1d(lengths(np.nan_to_num(flat)), 3)[1:-1] > 1e-6
    error = np.where(short & moving & (seen.sum(axis=1) >= MIN_FRAMES), error, np.inf)
    certain = np.pad(error < np.log(2) / 3, 1)
    misfit = np.log(slope * (stated[:-2] + stated[2:]) / (2 * stated[1:-1])) / error
    if not (np.abs(misfit) > np.sqrt(RETIMING_COST)).any():
        return stated, certain

    counts = np.arange(1, MAX_FRAMES_A_STEP + 1)
    before, middle, after = np.array(list(product(counts, repeat=3))).T.reshape(3, *[len(counts)] * 3)
    expected = np.log(2 * middle / (before + after))
    priors = RETIMING_COST * np.abs(counts - np.minimum(stated, MAX_FRAMES_A_STEP)[:, None])
    costs, choices = priors[0][:, None] + priors[1], []  # by the counts of the last two steps
    for log_slope, standard_error, prior in zip(np.log(slope), error, priors[2:], strict=True):
        total = costs[:, :, None] + ((log_slope - expected) / standard_error) ** 2 + prior
        choices.append(total.argmin(axis=0))
        costs = total.min(axis=0)
    path = [int(index) for index in np.unravel_index(costs.argmin(), costs.shape)][::-1]
    for choice in reversed(choices):
        path.append(choice[path[-1], path[-2]])
    # The first and the last step have one neighbour, which cannot tell a lost frame from a change of pace.
    is_judged = np.pad(stated[1:-1] <= MAX_FRAMES_A_STEP, 1)
    return np.where(is_judged, counts[path[::-1]], stated), certain


def _usual_change(velocity: Array, frames: int = NEARBY) -> Array:
    """Return how much the velocity usually changes from one frame to the next, around each frame."""
    change = lengths(np.diff(velocity, axis=0, append=velocity[-2:-1]))
    return np.asarray(median_filter(np.nan_to_num(change), frames, mode="mirror"))


def find_freezes(time: Array, steps: Array, least_speed: float) -> Mask:
    """Mark the frames in which a signal is constant only because its tracker has stopped following the body.

    `steps` are the signal's changes between frames. A standstill counts as a freeze if it begins or ends
    abruptly, at `least_speed` or more, or if the signal's noise stops too. A tracker that does not then jump
    to the right place catches up slowly, so enough later frames are marked to make a gap that is not
    interpolated.
    """
    if (stride := round(FREEZE_STEP / median(np.diff(time)))) > 1 and len(steps) > stride * MIN_FRAMES:
        # Faster frames show no more of a body's movement, and are often interpolated.
        firsts = np.arange(0, len(steps), stride)
        coarse = np.append(time[firsts], time[-1])
        return np.interp(time, coarse, find_freezes(coarse, np.add.reduceat(steps, firsts), least_speed)) > 0
    frame, velocity = median(np.diff(time)), steps.reshape(len(steps), -1) / np.diff(time)[:, None]
    speed, frozen = lengths(velocity), np.zeros(len(time), bool)
    if len(velocity) < MIN_FRAMES:
        return frozen
    creep, jitter = CREEP * least_speed, np.sqrt(2) * noise_level(np.nancumsum(steps, axis=0)) / frame
    nearby = _usual_change(np.diff(velocity, axis=0, prepend=velocity[:1]), 2 * NEARBY + 1)
    least = np.maximum(least_speed * max(1, frame / FREEZE_STEP), np.maximum(NOISE_MARGIN * jitter, nearby))
    # The velocity breaks at a step if it changes there by far more than it does in the steps beyond.
    change = np.pad(lengths(np.diff(velocity, axis=0)), 3, constant_values=np.nan)
    stops = change[2:-3] > np.maximum(least, BREAK * np.minimum(change[:-5], change[1:-4]))
    stops &= np.roll(lengths(uniform_filter1d(np.nan_to_num(velocity), 3, axis=0)), 2) > least
    stops &= np.roll(speed, 2) > least / 2  # the single step of a leap is no movement to stop from
    stops &= np.roll(speed, 1) > BREAK * np.maximum(speed, np.roll(speed, -1)) + jitter
    starts = change[3:-2] > np.maximum(least, BREAK * change[5:])
    starts &= np.roll(speed, -1) > 2 * least

    def is_still(steps: Array, beside: float) -> bool:
        drift = max(lengths(steps.mean(axis=0)), jitter / len(steps) / 2)
        return bool(drift < min(STILL * beside, 2 * creep))

    def is_abrupt(run: slice) -> bool:
        own, after = velocity[run], velocity[run.stop : run.stop + 3]
        if len(own) > 1 and stops[run.start] and is_still(own[:MIN_FRAMES], speed[run.start - 1]):
            return True
        if len(own) < 3 or not starts[run.stop - 1]:
            return False
        # A spike starts abruptly too, but it comes back.
        return is_still(own[-MIN_FRAMES:], min(speed[run.stop], float(lengths(after.sum(axis=0)))))

    def is_unmeasured(run: slice) -> bool:
        # Noise can pause for a moment by chance, and one number turns round through zero.
        edge = speed[max(run.start - 1, 0) : run.stop + 1].max()
        if run.stop - run.start > 4:
            return bool(edge > creep)
        return bool(velocity.shape[1] > 1 and edge > 2 * least_speed and speed[run].max() < 1e-8)

    standstills, silences = runs(speed <= creep + 1.2 * nearby), runs(speed <= QUIET * jitter + 1e-8)
    for run in [*filter(is_abrupt, standstills), *filter(is_unmeasured, silences)]:
        first, *others = np.append(speed[run.stop : run.stop + 3], [0, 0, 0])
        was_moving = max(speed[run.start - 1], first) > least_speed
        lag = max(run.stop - run.start, round(MAX_GAP / frame)) if was_moving else 0
        frozen[run.start + 1 : run.stop + 1 + (0 if first > LEAP * max(*others, least_speed) else lag)] = True
    return frozen


def _excess_velocity(time: Array, signal: Array, window: int) -> tuple[Array, Array]:
    """Return each step's velocity minus the running median velocity, and the typical change of velocity."""
    velocity = np.diff(signal.reshape(len(signal), -1), axis=0) / np.diff(time)[:, None]
    usual = np.column_stack([median_filter(axis, window, mode="mirror") for axis in velocity.T])
    return velocity - usual, _usual_change(velocity)


def find_jumps(time: Array, path: Array) -> Mask:
    """Mark the frames in which a marker's path, in metres, jumps further than movement and noise explain."""
    seen = np.isfinite(path).all(axis=1)
    marked = np.zeros(len(time), bool)
    if seen.sum() < MIN_FRAMES:
        return marked
    seconds = np.diff(time[seen])
    frame, (excess, usual) = median(seconds), _excess_velocity(time[seen], path[seen], 5)
    # Within a gap the velocity may truly have changed.
    departure = lengths(excess) / (JUMP / frame + JUMP_LEEWAY * usual) / np.maximum(seconds / frame, 1) ** 2
    # A jump out is often followed by a smaller one back, which goes with it.
    jumped = binary_dilation(departure > 1, iterations=2) & (departure > 0.4)
    marked[seen] = np.append(False, jumped) & ~jumped.all()
    return marked


def without_jumps(time: Array, path: Array) -> tuple[Array, Mask]:
    """Return a marker's path with its tracking jumps smoothed away, and a mask of the frames that jumped."""
    if not (marked := find_jumps(time, path)).any():
        return path, marked
    seen = np.isfinite(path).all(axis=1)
    when, seconds, jumped = time[seen], np.diff(time[seen]), marked[seen][1:]
    frame = median(seconds)
    velocity = np.diff(path[seen], axis=0) / seconds[:, None]
    bridged = [np.interp(when[1:], when[1:][~jumped], axis[~jumped]) for axis in velocity.T]
    shift = np.vstack([np.zeros(3), np.cumsum((velocity - np.column_stack(bridged)) * seconds[:, None], 0)])
    # The marker still has to reach its new place: it does so too slowly to count as speed.
    slow = uniform_filter1d(shift, min(round(JUMP_SPREAD / frame), len(shift)), axis=0, mode="nearest")
    path = path.copy()
    path[seen] -= shift - slow
    return path, marked


def find_spikes(time: Array, signal: Array, is_position: bool = True) -> Mask:
    """Mark spikes: samples where a signal jumps away and soon jumps back, as when tracking is briefly lost.

    A position cannot really jump, so longer excursions of a position count too. So does any run of one
    constant value, such as 0 or -1, which many scripts write for a lost pose. In other signals, only a run of
    zeros counts at any length.
    """
    values = signal.reshape(len(signal), -1)
    spikes, rows = np.zeros(len(time), bool), np.flatnonzero(np.isfinite(values).all(axis=1))
    if len(rows) < 2 * NEARBY:
        return spikes
    time, values = time[rows], values[rows]
    excess, usual = _excess_velocity(time, values, 7)
    moves, low_and_high = excess * np.diff(time)[:, None], np.quantile(values, [0.05, 0.95], axis=0)
    # A fast movement has several steps the same way, and a jump has one.
    along = np.pad(np.einsum("ij,ij->i", moves[1:], moves[:-1]), 1)
    is_lone = np.maximum(along[1:], along[:-1]) < lengths(moves) ** 2 / 4
    is_lone &= lengths(moves) > MIN_SPIKE * lengths(np.ptp(low_and_high, axis=0))

    def jumps_beyond(leeway: float, nearby: Array | float) -> Mask:
        least = leeway * np.maximum(nearby, median(usual))
        return np.asarray(is_lone & (lengths(excess) > least))

    def comes_back(start: int, end: int) -> bool:
        return bool(lengths(moves[start] + moves[end]) < lengths(moves[start] - moves[end]) / 2)

    is_jump = jumps_beyond(SPIKE_LEEWAY / np.sqrt(values.shape[1]), usual)
    cannot_jump = is_position and median(np.diff(time)) < QUICKEST_MOVEMENT
    if cannot_jump and (suspects := jumps_beyond(PAIR_LEEWAY, 0)).any():
        # The jumps themselves are no part of the usual change around them.
        calm = np.diff(values, axis=0) / np.diff(time)[:, None] - excess * suspects[:, None]
        candidates = np.flatnonzero(jumps_beyond(PAIR_LEEWAY, _usual_change(calm))).tolist()
        for start, end in pairwise(candidates):
            is_jump[[start, end]] |= time[end] - time[start + 1] < MAX_SPIKE and comes_back(start, end)
    jumps = np.flatnonzero(is_jump).tolist()
    # A stretch lies between two steps. The first and the last stretch reach the recording's ends.
    stretches = sorted(pairwise([-1, *jumps, len(moves)]), key=lambda ends: ends[1] - ends[0])
    explained: set[int] = set()  # the jumps of the shorter stretches that were found to be spikes
    for start, end in stretches if jumps else ():
        inside, seconds = slice(start + 1, end + 1), time[end] - time[start + 1]
        at_edge = start < 0 or end == len(moves)
        if not at_edge and moves[start] @ moves[end] >= 0:
            continue
        is_spike = seconds < MAX_SPIKE / (1 + 2 * at_edge) or not values[inside].any()
        if cannot_jump and not at_edge and not explained & {start, end}:
            is_one_value = not np.ptp(values[inside], axis=0).any()
            is_spike |= is_one_value or (seconds < MAX_EXCURSION and comes_back(start, end))
        if is_spike:
            spikes[rows[inside]] = True
            explained |= {start, end}
    # A signal that is mostly spikes, or that never moves between them, is a switch and not a movement.
    rest = values[~spikes[rows]]
    return spikes & (len(rest) > len(rows) / 2 and np.count_nonzero(np.diff(rest, axis=0)) > len(rest) / 10)


GIRDLES = {pair: (f"left_{pair}", f"right_{pair}") for pair in ("shoulder", "hip")}
BONES = [
    (f"{side}_{end}", f"{side}_{start}")
    for end, start in (("knee", "hip"), ("elbow", "shoulder"), ("wrist", "elbow"))
    for side in SIDES
]
# Each left-right pair of joints, and the pair whose left-right direction it must share. Wrists may cross.
PAIRS = {"shoulder": None, "hip": "shoulder", "knee": "hip", "elbow": "shoulder", "wrist": None}

MIN_BONES = 4  # the fewest bones from which the axes' scales can be estimated
SCALE_ERRORS = (1.07, 4.0)  # the smallest and the largest ratio between axis scales that is corrected
MIN_EXPLAINED = 0.5  # the fraction of the variance in bone lengths that a scale error must explain
SWAP_COST = 0.5  # two markers have swapped if swapping back cuts their movement to this fraction
LEAST_SWAP = 0.1  # the smallest movement, in metres, that can be a swap
CROSSED = -0.2  # two pairs point in opposite directions if their mean cosine is below this
QUICK_TURN = 0.035  # in a step longer than these seconds, two hands or feet can really change sides
LEAST_CUT = 0.15  # at a camera cut, most joints move at least this many metres in one frame
PICTURE = (-0.1, 1.1)  # the range of coordinates that are shares of a picture's width and height

SWAPPED = "Left and right were swapped, and have been put back"
HOW_TO_STATE_UNIT = f"as in unit={MARKERS}=mm, or in a JSON file's units under the name {MARKERS}"


def check_not_in_picture(joints: Channels) -> None:
    """Raise InputError if joint positions look like image coordinates: from 0 to 1, with y pointing down."""
    if not joints.keys() >= {"left_shoulder", "left_knee"}:
        return
    points = np.concatenate([path[:, :2] for path in joints.values()])
    inside = ((points > PICTURE[0]) & (points < PICTURE[1])).all(axis=1).sum()
    down = np.nansum(joints["left_knee"] - joints["left_shoulder"], axis=0)
    if inside > 0.99 * np.isfinite(points[:, 0]).sum() and down[1] > np.abs(down).max() / 2:
        raise InputError(
            "The keypoints run from 0 to 1 across the picture, as MediaPipe's image landmarks do, so they "
            "give no true distance or speed. Send its world landmarks (pose_world_landmarks) instead. "
            f"If these are lengths after all, state their unit {HOW_TO_STATE_UNIT}."
        )


def scale_correction(joints: Channels, least: float = SCALE_ERRORS[0]) -> tuple[Array, list[str]]:
    """Return a 3 by 3 matrix that corrects a wrongly scaled axis, such as an estimated depth, and notes.

    A bone has the same length whichever way it points. If one axis is stretched, the logarithm of a bone's
    length is instead close to a quadratic form in its direction, which least squares finds. A scale error
    below the factor `least` is not corrected.
    """
    ends = [pair for pair in [*BONES, *GIRDLES.values()] if joints.keys() >= {*pair}]
    if len(ends) < MIN_BONES:
        return np.eye(3), []
    bones = np.array([joints[end] - joints[start] for end, start in ends])
    bones = bones[:, np.isfinite(bones).all(axis=(0, 2))]
    correction, upper, before = np.eye(3), np.triu_indices(3), 0.0
    if bones.shape[1] < MIN_FRAMES:
        return correction, []
    bones = bones[:, :: -(-bones.shape[1] // 600)]
    for step in range(6):
        sizes = lengths(bones @ correction)
        directions = bones @ correction / sizes[:, :, None]
        terms = directions[:, :, upper[0]] * directions[:, :, upper[1]]
        terms = (terms - terms.mean(axis=1, keepdims=True)).reshape(-1, 6)
        excess = np.log(sizes / np.median(sizes, axis=1, keepdims=True)).clip(-1, 1)
        excess -= excess.mean(axis=1, keepdims=True)
        variance = float(uniform_filter1d(excess, MIN_FRAMES).var())  # averaged, to leave out most noise
        before = before or variance
        # The ridge leaves alone any direction in which the bones hardly turn.
        form = np.zeros((3, 3))
        form[upper] = np.linalg.solve(
            terms.T @ terms + 1e-3 * len(terms) * np.eye(6), terms.T @ excess.ravel()
        )
        values, vectors = np.linalg.eigh((form + form.T) / 2)
        if step == 0 and np.ptp(values) < np.log(least) / 2:
            return np.eye(3), []
        correction = correction @ vectors * np.exp(-values) @ vectors.T
    axes, scales, _ = np.linalg.svd(correction)
    ratio = scales[0] / scales[2]
    if ratio < least or variance > (1 - MIN_EXPLAINED) * before:
        return np.eye(3), []
    if ratio > SCALE_ERRORS[1]:
        raise InputError(
            "The pose is close to two-dimensional: its bones change length as they turn, so its depth is too "
            "wrong to correct. Send MediaPipe's world landmarks, or points triangulated from two cameras."
        )
    return axes * (scales / scales[1]) @ axes.T, [
        f"The bones change length with their direction, which shows that one axis, usually the depth, is at "
        f"the wrong scale by a factor of {ratio:.2f}. The scale was corrected."
    ]


def find_cuts(time: Array, joints: Channels) -> Mask:
    """Mark camera cuts: the frames in which most joints jump a long way at once. Positions are in metres."""
    points = np.stack(list(joints.values()), axis=1)
    steps = lengths(np.diff(points, axis=0, prepend=points[:1]))
    far, seen = steps > LEAST_CUT, np.isfinite(steps).sum(axis=1)
    if (2 * far.sum(axis=1) > seen).any():
        far &= np.column_stack([find_jumps(time, path) for path in joints.values()])
    return np.asarray(2 * far.sum(axis=1) > seen)


def undo_swaps(time: Array, joints: Channels) -> dict[str, Mask]:
    """Correct, in place, the frames in which a tracker swapped left and right joints.

    The joints are 3D paths in metres. The result is a mask of the swapped frames for each pair of joints.
    """
    others = [name.removeprefix("left_") for name in joints if name.startswith("left_")]
    lines: Channels = {}
    found = {}
    for pair, above in (PAIRS | {pair: PAIRS.get(pair) for pair in others}).items():
        if joints.keys() >= {f"left_{pair}", f"right_{pair}"}:
            left, right = joints[f"left_{pair}"], joints[f"right_{pair}"]
            quick = above is None and pair not in GIRDLES
            swapped = found[pair] = _swapped(time, left - right, lines.get(above or ""), quick)
            left[swapped], right[swapped] = right[swapped], left[swapped]
            lines[pair] = left - right
    return found


def _swapped(time: Array, line: Array, above: Array | None, quick: bool) -> Mask:
    """Mark the frames in which a left and a right marker are swapped, given the vector between them.

    A swap reverses that vector, `line`, within one frame. `above` is the vector of another pair that must
    point the same way. A `quick` pair, such as the wrists, can really change sides within a short gap.
    """
    swapped = np.zeros(len(time), bool)
    seen = np.flatnonzero(np.isfinite(line).all(axis=1))
    line = line[seen]
    kept, turned = lengths(line[1:] - line[:-1]), lengths(line[1:] + line[:-1])
    flips = np.append(False, (turned < SWAP_COST * kept) & (kept > LEAST_SWAP))
    if quick:
        flips[1:] &= np.diff(time[seen]) < QUICK_TURN
    breaks = np.flatnonzero(np.diff(time[seen]) > MAX_GAP) + 1
    for rows in np.split(np.arange(len(seen)), breaks) if len(seen) else []:
        odd = np.cumsum(flips[rows]) % 2 == 1
        odd ^= odd.mean() > 0.5
        if above is not None:
            ours, theirs = np.where(odd[:, None], -line[rows], line[rows]), above[seen[rows]]
            odd ^= np.nansum(ours * theirs) < CROSSED * np.nansum(lengths(ours) * lengths(theirs))
        swapped[seen[rows]] = odd
    return swapped
