"""Finds the laps whose clock drifts from the car's progress, for `trials` to skip them.

A logger that numbers its rows at a fixed rate gets a lap's time wrong if it loses or repeats rows a few at a
time. No single step is abrupt enough to be a `Break`, so the steps are added up over every stretch of a lap.
"""

import numpy as np

from sports.racing.laps.outing import ONLY_CONTINUOUS, STANDSTILL, Outing, Stretch
from sports.signals import Array, median, running_sum

STEP = 2.0  # s over which progress is compared with the clock
MIN_STEPS = 5
MAX_STEP_LEAD = 0.4  # s that one step counts for, since a wheel that locks or spins gives more
MIN_DRIFT = 0.3  # s
DRIFT_RATE = 0.005  # of a stretch's time, by which tyres and lines make speed and path differ
NOISE_MULTIPLE = 4.0  # times what the signal's noise adds up to over a stretch
TRUE_SCALE = 0.005  # within which a lap's speed agrees with its path as it is
MIN_TIMER_DRIFT = 0.2  # s


def clock_drifts(outing: Outing, stretches: list[Stretch]) -> list[str | None]:
    """Return, for each stretch, why its time is false if the clock drifts in it, and otherwise None."""
    steps = [_steps(outing, one) for one in stretches]
    ratios = {i: one for i, moments in enumerate(steps) if (one := _ratios(outing, moments)) is not None}
    whole = [i for i in ratios if stretches[i].placing]
    scale, noise = _usual([ratios[i] for i in whole]) if whole else (1.0, np.inf)
    reasons: list[str | None] = []
    for index, moments in enumerate(steps):
        signal, seconds = "lap timer", _timer_lead(outing, moments)
        if index in ratios:
            # A timer may be wrong itself, so the path must bear it out, at the speed's usual or true scale.
            shown = (np.nansum(_leads(ratios[index], one)) for one in (scale, 1.0))
            if not any(abs(one - seconds) < abs(seconds) * 2 / 3 for one in shown):
                signal = "distance" if outing.position is None else "path"
                seconds = _lasting_lead(np.nan_to_num(_leads(ratios[index], scale)), noise)
        reasons.append(_reason(signal, seconds) if seconds else None)
    return reasons


def _reason(signal: str, seconds: float) -> str:
    cause, than = ("Lost rows", "more") if seconds > 0 else ("Repeated rows", "less")
    source = signal if signal == "lap timer" else f"{signal}, at the recorded speed,"
    return (
        f"{cause}: the car's {source} shows {abs(seconds):.1f} s {than} than the file's clock, as when rows "
        f"are {cause.split()[0].lower()} a few at a time. {ONLY_CONTINUOUS}"
    )


def _steps(outing: Outing, stretch: Stretch) -> Array:
    """Return the moments that divide a stretch into steps. None of them lies outside the recording."""
    start, end = np.clip((stretch.start, stretch.end), *outing.ends)
    return np.linspace(start, end, min(int((end - start) / STEP), len(outing.time)) + 1)


def _ratios(outing: Outing, moments: Array) -> Array | None:
    """Return each step's progress over the distance that its speed implies: NaN in a gap or at a crawl."""
    if outing.travelled is None or len(moments) <= MIN_STEPS:
        return None
    rows = outing.rows(moments[0], moments[-1])
    time, travelled = outing.time[rows], outing.travelled[rows.start :][: len(outing.time[rows]) - 1]
    unseen = np.isnan(travelled + outing.channels["speed"][rows][1:])
    sums = (*running_sum(np.array([np.where(unseen, 0, travelled), unseen])), outing.rolled[rows])
    moved, gaps, rolled = (np.diff(np.interp(moments, time, one)) for one in sums)
    known = (gaps == 0) & (rolled > 2 * STANDSTILL * STEP)
    return moved / np.where(known, rolled, np.nan) if np.count_nonzero(known) >= MIN_STEPS else None


def _usual(laps: list[Array]) -> tuple[float, float]:
    """Return the outing's usual ratio of progress to speed, and the seconds of noise in one step.

    Wheel speed is off by a constant factor. Laps that need no factor are the sound ones, unless there is only
    one among several, whose drift may just cancel the factor.
    """
    known = [one[np.isfinite(one)] for one in laps]
    scales = np.array([median(one) for one in known])
    exact = scales[np.abs(scales - 1) < TRUE_SCALE]
    noise = median(np.array([median(np.abs(np.diff(one))) for one in known]))
    sound = exact if exact.size >= min(2, len(scales) / 2) else scales
    return max(median(sound), 1e-3), STEP * noise


def _leads(ratios: Array, scale: float) -> Array:
    """Return the seconds that progress gains on the clock in each step."""
    return np.asarray(np.clip(STEP * (ratios / scale - 1), -MAX_STEP_LEAD, MAX_STEP_LEAD))


def _lasting_lead(leads: Array, noise: float) -> float:
    """Return the seconds that a lap gains, if any long stretch gains more than noise explains, or else 0.

    A signal that is merely late gives back what it has gained, so the whole lap must keep most of it.
    """
    sums, worst = running_sum(leads), 0.0
    for count in np.unique(np.geomspace(MIN_STEPS, len(leads), 8).round().astype(int)):
        gained = float((np.sign(sums[-1]) * (sums[count:] - sums[:-count])).max())
        if gained > MIN_DRIFT + DRIFT_RATE * STEP * count + NOISE_MULTIPLE * noise * np.sqrt(count):
            worst = max(worst, gained)
    return float(sums[-1]) if 0 < worst * 2 / 3 < abs(sums[-1]) else 0.0


def _timer_lead(outing: Outing, moments: Array) -> float:
    """Return the seconds that the lap timer gains on the clock, or 0 if its jitter explains them."""
    if (timer := outing.timer) is None:
        return 0.0
    rows = slice(*timer.time.searchsorted(moments[[0, -1]]))
    ticks, counted = np.diff(timer.time[rows]), np.diff(timer.values[rows])
    gains = counted - ticks
    # A larger step is the timer's reset, or else a break.
    leads = running_sum(gains[np.abs(gains) < STEP / 2])
    if len(leads) < 4 * MIN_STEPS:
        return 0.0
    seconds = median(leads[-MIN_STEPS:]) - median(leads[:MIN_STEPS])
    return seconds if abs(seconds) > MIN_TIMER_DRIFT + NOISE_MULTIPLE * median(np.abs(gains)) else 0.0
