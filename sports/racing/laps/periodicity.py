"""Measures how the driving repeats from lap to lap, without using the file's lap signals or its position.

`marks` uses it to find the lap's length from speed alone, and to move rough line-crossing times to the same
place on the track.
"""

import numpy as np
import scipy
from scipy.ndimage import gaussian_filter1d

from sports.racing.laps.course import CELLS, features
from sports.racing.laps.locate import SAME_CIRCUIT, cells_of
from sports.racing.laps.outing import (
    LENGTH_TOLERANCE,
    STANDSTILL,
    Outing,
)
from sports.signals import (
    Array,
    median,
    parabolic_peak,
    running_sum,
    runs,
    standardised,
)

REPEATING = 0.85  # the correlation of speed between two laps, where their length is unknown
CLOSELY_REPEATING = 0.95  # the same, with fewer than MIN_REPEATS
MIN_REPEATS = 2.5  # one lap of an oval repeats twice by itself
MIN_REPEAT_TIME = 25.0  # s
SURE_REPEAT = 60.0  # s; no part of a lap that repeats lasts so long
MAX_STEPS = 50_000  # of the trace that is searched for a period
WINDOW = 0.35  # of a lap, either side of the line, that shows where the line is
SEARCH = 0.08  # of a lap, either side of where the line is thought to be


def period(outing: Outing, length: float | None) -> float | None:
    """Estimate the lap's length in metres, as the distance after which the speed trace repeats.

    If `length` is given, only distances close to it are considered. Returns None if the trace does not
    repeat, as in a single lap.
    """
    # The way out of the pits and the way back are like no other lap.
    count = min(len(outing.time), MAX_STEPS)
    grid, step = np.linspace(0, outing.odometer[-1], count, retstep=True)
    speed = np.interp(grid, outing.odometer, outing.speed)
    first, last = np.flatnonzero(speed >= median(speed))[[0, -1]]
    if (count := last - first + 1) < CELLS / 10:
        return None
    trace = standardised(np.maximum(speed[first : last + 1], np.quantile(speed, 0.05)))
    lags = np.arange(int(count / 1.4))
    sums, squares = running_sum(np.array([trace, trace**2]))
    overlap, early, late = count - lags, sums[count - lags], sums[-1] - sums[lags]
    spread = (squares[count - lags] - early**2 / overlap) * (squares[-1] - squares[lags] - late**2 / overlap)
    products = scipy.signal.correlate(trace, trace, method="fft")[count - 1 :][lags] - early * late / overlap
    autocorrelation = products / np.sqrt(np.maximum(spread, 1e-9))
    pace = median(1 / np.maximum(speed, 1))
    peaks = scipy.signal.find_peaks(autocorrelation, height=REPEATING / 3, prominence=0.2)[0]
    if length:
        peaks = peaks[np.abs(peaks * step / length - 1) < LENGTH_TOLERANCE]
        return (
            float(parabolic_peak(autocorrelation, peaks[np.argmax(autocorrelation[peaks])]) * step)
            if peaks.size
            else None
        )
    for peak in peaks[peaks * step * pace > MIN_REPEAT_TIME * 0.8][:20]:
        metres = parabolic_peak(autocorrelation, peak) * step
        if _period_is_a_lap(outing, metres, float(autocorrelation[peak]), trace, peak):
            return float(metres)
    return None


def _period_is_a_lap(outing: Outing, metres: float, autocorrelation: float, trace: Array, lag: int) -> bool:
    """Whether the period at which speed repeats is a whole lap, and not one of a lap's similar halves."""
    laps, seconds = outing.odometer[-1] / metres, float(np.ptp(fastest(outing, metres)))
    if seconds < MIN_REPEAT_TIME:
        return False
    from_rest = outing.speed[0] < STANDSTILL  # so the file is no single flying lap
    sure = seconds >= SURE_REPEAT or from_rest
    if laps < MIN_REPEATS:
        return bool(sure and laps > 1.5 and autocorrelation > (REPEATING if from_rest else CLOSELY_REPEATING))
    # A stop shifts all that follows it, so each lap is held against the next one alone.
    starts = np.arange(0, max(len(trace) - 2 * lag, 0) + 1, lag // 2)
    pairs = [(trace[at : at + lag], trace[at + lag : at + 2 * lag]) for at in starts]
    alike = [standardised(one[: len(next_)]) @ standardised(next_) / len(next_) for one, next_ in pairs]
    return bool(np.quantile(alike, 0.7) > REPEATING and (sure or abs(laps - round(laps)) > 0.02))


def fastest(outing: Outing, metres: float) -> Array:
    """Return the start and end times of the quickest part of the outing that is `metres` long."""
    starts = outing.odometer[outing.odometer <= max(outing.odometer[-1] - metres, 0)]
    starts = np.append(starts, max(outing.odometer[-1] - metres, 0))
    best = np.argmin(outing.when(starts + metres) - outing.when(starts))
    return outing.when(starts[best] + np.array([0, metres]))


def aligned_marks(outing: Outing, moments: Array, length: float) -> tuple[Array, Array]:
    """Refine rough line-crossing times, so that they all fall at the same place on the track.

    Each is shifted to where the speed and cornering around it best match those around the others. Returns the
    new times, and the similarity of each match.
    """
    # Changes, with the wildest cut off, so that neither pace nor a crawl through the pits weighs much.
    changes = np.gradient(gaussian_filter1d(feature_traces(outing, length), 1.5), axis=1)
    trace = np.tanh(changes / (np.quantile(np.abs(changes), 0.9, axis=1, keepdims=True) + 1e-9))
    step = length / CELLS
    cells, reach, search = np.arange(trace.shape[1]), round(WINDOW * CELLS), round(SEARCH * CELLS)
    around = np.arange(-reach, reach + 1)
    taper, shifts = np.cos(np.pi / 2 * around / reach) ** 2, np.arange(-search, search + 1)

    # The odometer does not carry across a long gap or a visit to the pits.
    stops = outing.time[[stop.start for stop in runs(outing.speed < STANDSTILL)]]
    slips = [one.start for one in outing.breaks]
    breaks = np.sort(outing.driven(np.concatenate([np.mean(outing.long_gaps, axis=0), stops, slips]))) / step

    def read(at: Array) -> Array:
        values = np.array([np.interp(at, cells, row, left=np.nan, right=np.nan) for row in trace])
        stint = breaks.searchsorted(at)
        return np.where(stint == stint[len(at) // 2], values, np.nan)

    given = outing.driven(moments) / step
    places, similarity = given.copy(), np.zeros(len(given))
    windows = np.array([read(place + around) for place in places])
    for _ in range(2):
        total, count = np.nansum(windows, axis=0), np.isfinite(windows).sum(axis=0)
        for index, place in enumerate(given):
            total, count = total - np.nan_to_num(windows[index]), count - np.isfinite(windows[index])
            others = total / np.where(count, count, np.nan)
            near = read(place + np.arange(-reach - search, reach + search + 1))
            scores = _weighted_correlation(near[:, shifts[:, None] + around + reach + search], others, taper)
            best = int(np.argmax(scores))
            if 0 < best < 2 * search:
                places[index], similarity[index] = place + parabolic_peak(scores, best) - search, scores[best]
            windows[index] = read(places[index] + around)
            total, count = total + np.nan_to_num(windows[index]), count + np.isfinite(windows[index])
    sure = similarity > SAME_CIRCUIT
    return outing.when((places - (median((places - given)[sure]) if sure.any() else 0)) * step), similarity


def feature_traces(outing: Outing, length: float) -> Array:
    """Return the traces by which laps are matched, along the whole outing at `CELLS` points for each lap."""
    count = int(outing.odometer[-1] / length * CELLS) + 1
    return features(cells_of(outing, 0, count * length / CELLS, count))


def _weighted_correlation(shifted: Array, others: Array, taper: Array) -> Array:
    """Return, for each shift, the Pearson correlation of `shifted` with `others`, averaged over features.

    `shifted` is [features, shifts, points], `others` is [features, points], and `taper` weights the points. A
    correlation counts as 0 if too few points are present in both.
    """
    seen = np.isfinite(shifted + others[:, None])
    ours, theirs = np.where(seen, shifted, 0), np.where(seen, others[:, None], 0)
    total, first, second = seen @ taper + 1e-9, ours @ taper, theirs @ taper
    product = (ours * theirs) @ taper - first * second / total
    spread = (ours**2 @ taper - first**2 / total) * (theirs**2 @ taper - second**2 / total)
    enough = total > 0.35 * taper.sum()
    return np.asarray((enough * product / np.sqrt(np.maximum(spread, 1e-9))).mean(axis=0))
