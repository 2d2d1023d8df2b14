"""Laps from speed and cornering alone, which repeat from lap to lap."""

import numpy as np
import scipy
from scipy.ndimage import gaussian_filter1d

from sports.racing.laps.course import CELLS
from sports.racing.laps.marks import Marks, within
from sports.racing.laps.matching import SAME_CIRCUIT, cells_of, features, similarity_of
from sports.racing.laps.outing import Outing
from sports.racing.laps.position import STANDSTILL
from sports.racing.laps.stretch import LENGTH_TOLERANCE
from sports.signals import median, parabolic_peak, running_sum, runs, sliding_correlation, standardised
from sports.trial import Array, Channels

REPEATING = 0.85  # the correlation of speed between two laps, where their length is unknown
CLOSELY_REPEATING = 0.95  # the same, with fewer than FEWEST_REPEATS
FEWEST_REPEATS = 2.5  # one lap of an oval repeats twice by itself
QUICKEST_REPEAT = 25.0  # s
SURE_REPEAT = 60.0  # s; no part of a lap that repeats lasts so long
MOST_STEPS = 50_000  # of the trace that is searched for a period
WINDOW = 0.35  # of a lap, either side of the line, that shows where the line is
SEARCH = 0.08  # of a lap, either side of where the line is thought to be
OVERHANG = 0.02  # of a lap that may lie outside the file


def period(outing: Outing, length: float | None) -> float | None:
    """The metres after which speed repeats, about `length` if that is known. None for a single lap."""
    # The way out of the pits and the way back are like no other lap.
    count = min(len(outing.time), MOST_STEPS)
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
    for peak in peaks[peaks * step * pace > QUICKEST_REPEAT * 0.8][:20]:
        metres = parabolic_peak(autocorrelation, peak) * step
        if _is_a_lap(outing, metres, float(autocorrelation[peak]), trace, peak):
            return float(metres)
    return None


def _is_a_lap(outing: Outing, metres: float, autocorrelation: float, trace: Array, lag: int) -> bool:
    """Whether the repeats are laps, and not the like halves or quarters of one."""
    laps, seconds = outing.odometer[-1] / metres, float(np.ptp(fastest(outing, metres)))
    if seconds < QUICKEST_REPEAT:
        return False
    from_rest = outing.speed[0] < STANDSTILL  # so the file is no single flying lap
    sure = seconds >= SURE_REPEAT or from_rest
    if laps < FEWEST_REPEATS:
        return bool(sure and laps > 1.5 and autocorrelation > (REPEATING if from_rest else CLOSELY_REPEATING))
    # A stop shifts all that follows it, so each lap is held against the next one alone.
    starts = np.arange(0, max(len(trace) - 2 * lag, 0) + 1, lag // 2)
    pairs = [(trace[at : at + lag], trace[at + lag : at + 2 * lag]) for at in starts]
    alike = [standardised(one[: len(next_)]) @ standardised(next_) / len(next_) for one, next_ in pairs]
    return bool(np.quantile(alike, 0.7) > REPEATING and (sure or abs(laps - round(laps)) > 0.02))


def fastest(outing: Outing, metres: float) -> Array:
    """The start and the end of the quickest stretch of that length."""
    starts = outing.odometer[outing.odometer <= max(outing.odometer[-1] - metres, 0)]
    starts = np.append(starts, max(outing.odometer[-1] - metres, 0))
    best = np.argmin(outing.when(starts + metres) - outing.when(starts))
    return outing.when(starts[best] + np.array([0, metres]))


def crossings(outing: Outing, template: Channels, length: float, closed: bool = True) -> Marks:
    """The start and the end of every stretch of that length which resembles the template, one lap's cells."""
    ours, theirs = _trace(outing, length), features(template)
    margin = round(OVERHANG * CELLS)
    ours = np.pad(ours, ((0, 0), (margin, margin)), "edge")
    if ours.shape[1] < CELLS:
        return Marks(np.empty(0), guessed=True)
    similarity = similarity_of(
        np.array([sliding_correlation(*pair) for pair in zip(ours, theirs, strict=False)])
    )
    peaks = scipy.signal.find_peaks(np.pad(similarity, 1), height=SAME_CIRCUIT, distance=0.85 * CELLS)[0] - 1
    starts = np.array([parabolic_peak(similarity, peak) - margin for peak in peaks])
    ends = np.sort(np.concatenate([starts, starts + CELLS]))
    if not ends.size or not closed:
        return Marks(outing.when(ends * length / CELLS), guessed=True)
    # The end of one lap and the start of the next are one crossing.
    groups = np.split(ends, np.flatnonzero(np.diff(ends) > 0.15 * CELLS) + 1)
    rough = outing.when(np.array([group.mean() for group in groups]) * length / CELLS)
    moments, similarity = aligned_marks(outing, rough, length)
    moments = np.where(sure := similarity > SAME_CIRCUIT, moments, rough)
    return Marks(within(moments, outing), guessed=True, unsure=tuple(moments[~sure]) if sure.any() else ())


def aligned_marks(outing: Outing, moments: Array, length: float) -> tuple[Array, Array]:
    """Each moment moved to where the driving around it is most like that around the others, and how like."""
    # Changes, with the wildest cut off, so that neither pace nor a crawl through the pits weighs much.
    changes = np.gradient(gaussian_filter1d(_trace(outing, length), 1.5), axis=1)
    trace = np.tanh(changes / (np.quantile(np.abs(changes), 0.9, axis=1, keepdims=True) + 1e-9))
    step = length / CELLS
    cells, reach, search = np.arange(trace.shape[1]), round(WINDOW * CELLS), round(SEARCH * CELLS)
    around = np.arange(-reach, reach + 1)
    taper, shifts = np.cos(np.pi / 2 * around / reach) ** 2, np.arange(-search, search + 1)

    # The odometer does not carry across a long gap or a visit to the pits.
    stops = outing.time[[stop.start for stop in runs(outing.speed < STANDSTILL)]]
    breaks = np.sort(outing.driven(np.concatenate([np.mean(outing.long_gaps, axis=0), stops]))) / step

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


def _trace(outing: Outing, length: float) -> Array:
    count = int(outing.odometer[-1] / length * CELLS) + 1
    return features(cells_of(outing, 0, count * length / CELLS, count))


def _weighted_correlation(shifted: Array, others: Array, taper: Array) -> Array:
    """At each shift, as a mean over the features. 0 where the two share too little."""
    seen = np.isfinite(shifted + others[:, None])
    ours, theirs = np.where(seen, shifted, 0), np.where(seen, others[:, None], 0)
    total, first, second = seen @ taper + 1e-9, ours @ taper, theirs @ taper
    product = (ours * theirs) @ taper - first * second / total
    spread = (ours**2 @ taper - first**2 / total) * (theirs**2 @ taper - second**2 / total)
    enough = total > 0.35 * taper.sum()
    return np.asarray((enough * product / np.sqrt(np.maximum(spread, 1e-9))).mean(axis=0))
