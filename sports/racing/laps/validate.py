"""Decides which whole laps count, after they are aligned, and whether two laps are duplicates.

A lap must keep to the course's path, be driven at full effort, and have a clock that does not drift from the
car's progress. Each is compared, point by point, with the driver's own laps where there are any, and
otherwise with the course's reference lap. The service calls `same_lap` before it stores a lap, to recognise a
second export of it.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from sports.racing.laps.course import SURELY_WHOLE, Course, departure, length_outliers, missed_corner
from sports.racing.laps.locate import is_flat
from sports.racing.laps.outing import JITTER_SDS, ONLY_CONTINUOUS, STANDSTILL, Outing, Stretch
from sports.signals import Array, Channels, correlation, median, robust_sd, running_sum, runs
from sports.spec import TIME

CRAWL = 0.55  # of the driver's own speed at that place
CRAWL_ALONE = 0.42  # of the reference lap's speed, once that is scaled to the driver's pace
CRAWL_TIME = 2.0  # s
PIT_ZONE = 0.02  # of a lap, either side of the line
MIN_POSITION = 0.9  # of a lap, for its position to show whether it kept to the course

NEIGHBOURS = 3  # laps
SLOW = 1.08  # times the driver's own lap time
SLOWER_THAN_BEFORE = 1.18
SLOWER_THAN_AFTER = 1.32  # more, as a novice improves quickly
OWN_CORRELATION = 0.8  # the least correlation of speed between two laps that one driver drives freely
CLOSE_CORRELATION = 0.88  # the same, for a slow lap to be taken for one in rain
ANY_CORRELATION = 0.4  # and between any two drivers' laps
AROUND = 9  # laps that show whether a driver has settled to a pace
SETTLED = 0.03  # of their median, within which most of them then are
EASING = 1.12  # of the time that a stretch takes at the pace of the lap's best quarter
EASING_SPAN = 0.1  # of a lap, over which that is measured
SLOW_PERIOD = 0.08  # of a lap's time, lost in one go
SHARE_OF_PERIOD = 0.025  # of a lap's time: what it may lose to a slow period and still count
SAME_LOSS = 0.04  # of the speed, within which straights and corners are slowed alike

OWN_CONTEXT = "If this is another layout, post it to a context of its own."
SAFETY_CAR = "Safety-car, warm-up or cool-down lap"


@dataclass
class Lap:
    """A whole lap, aligned to the course's axis, with the reason for skipping it once a check finds one."""

    index: int  # among the outing's stretches
    duration: float
    surface: Hashable  # as the file states it
    speed: Array  # never missing
    rolled: Array  # metres since the line, by speed alone
    side: Array | None  # metres left of the outline, NaN where unseen
    length: float  # metres between its own two ends, by speed alone
    skipped: str | None


def validate(laps: list[Lap], course: Course, stride: float, crawl_time: float) -> list[str]:
    """Set `skipped` on each lap that does not count, and return notes on what was assumed.

    `stride` is the metres by which a lap's ends may be off, and `crawl_time` the seconds for which the logger
    may make a car seem to crawl.
    """
    notes = _skip_off_course([lap for lap in laps if not lap.skipped], course, stride)
    for surface in dict.fromkeys(lap.surface for lap in laps):
        group = [lap for lap in laps if lap.surface == surface]
        flying = [lap for lap in group if not lap.skipped]
        if not flying:
            continue
        spoiled = [lap for lap in group if lap.skipped]
        own = _skip_slow(group, course, max(CRAWL_TIME, crawl_time))
        for spell in _low_grip_spells(flying, own):
            skipped = [lap for lap in spell if lap.skipped]
            for lap in skipped:
                lap.skipped = None
            _skip_slow(spell, course, max(CRAWL_TIME, crawl_time))
            if rescued := sum(not lap.skipped for lap in skipped):
                notes.append(
                    f"Slow laps that are driven in earnest, as in rain, were counted: {rescued}. State the "
                    "surface, so that they are not taken for a loss of skill."
                )
        _skip_slower_than_spoiled([lap for lap in flying if not lap.skipped], spoiled, course)
    return notes


def _skip_slower_than_spoiled(laps: list[Lap], spoiled: list[Lap], course: Course) -> None:
    """Mark out-laps, in-laps and cool-down laps as skipped, by comparing them with quicker invalid laps.

    This is for an outing whose quick laps are all `spoiled`, as by a short cut or a rewind. Such a lap has a
    wrong time, and a wrong speed in one place, but the rest of it still shows the driver's real speed.
    """
    best = max((median(lap.speed) for lap in laps), default=np.inf)
    quicker = sorted((lap.speed for lap in spoiled if median(lap.speed) > best), key=median)[-NEIGHBOURS:]
    if not quicker:
        return
    own = np.median(quicker, axis=0)
    for lap in laps:
        lap.skipped = _crawl(lap.speed, own, course.axis, CRAWL, np.inf)
        if not lap.skipped and (slowness := median(own / lap.speed)) > SLOWER_THAN_AFTER:
            lap.skipped = _slow(lap.duration, lap.duration / slowness)


def _skip_off_course(laps: list[Lap], course: Course, stride: float) -> list[str]:
    """Mark as skipped the laps that leave the course's path, as in a short cut, and return any notes.

    A lap is judged by its position or, if it has none, by its length and speed. A note is returned if it is
    uncertain which laps kept to the track.
    """
    usual = np.maximum(course.traces["speed"], 0.1)
    unseen = [lap for lap in laps if lap.side is None or np.isfinite(lap.side).mean() < MIN_POSITION]
    gains = []
    for lap in laps:
        if lap.side is not None and (found := departure(course.axis, lap.side, lap.rolled, lap.speed, usual)):
            way = f"{abs(found.gain):.0f} m {'shorter' if found.gain > 0 else 'longer'}"
            # The pit lane lies beside the course too.
            lap.skipped = _crawl(lap.speed, usual, course.axis, CRAWL, np.inf)
            if not lap.skipped:
                gains.append(found.gain)
                lap.skipped = (
                    f"Off course: at {found.place:.0f} m the car {'cuts' if found.gain > 0 else 'leaves'} "
                    f"the course's path, by about {found.offset:.0f} m and on a way {way}. {OWN_CONTEXT}"
                )
    for lap in unseen:
        lap.skipped = lap.skipped or _missed_corner(lap, usual, course)
    # Laps that are known to be off course have no say in how long a lap is.
    rest = [lap for lap in laps if not lap.skipped]
    for lap, excess in zip(
        rest, length_outliers(np.array([lap.length for lap in rest]), stride), strict=True
    ):
        if any(lap is one for one in unseen) and (reason := _wrong_length(lap, excess, rest)):
            lap.skipped = reason
            gains.append(-excess)
    kept = sum(not lap.skipped for lap in laps)
    if kept and gains and (min(gains) < 0 or len(gains) > kept):
        return [
            f"The laps take different ways round, and {kept} of {kept + len(gains)} were taken to keep to "
            "the track. A file does not show the track's edges, so the others may be the legal ones. If they "
            "are, start a new context with a file that holds only legal laps."
        ]
    return []


def _wrong_length(lap: Lap, excess: float, laps: list[Lap]) -> str | None:
    """Return why a lap without position that is `excess` metres longer than the others does not count."""
    if excess < 0:
        return (
            f"Off course: by its speed the lap is {-excess:.0f} m shorter than the outing's others, so it "
            "cuts the course or rows were lost."
        )
    # A lap in a queue, or with a spin, is longer too. Its speed names that cause better.
    if excess > 0 and lap.duration * (1 - excess / lap.length) < SLOW * min(one.duration for one in laps):
        return (
            f"Off course: by its speed the lap is {excess:.0f} m longer than the outing's others, so it "
            "leaves the course or holds a pause or a rewind, or else the others cut the course."
        )
    return None


def _missed_corner(lap: Lap, usual: Array, course: Course) -> str | None:
    """Return why a lap without position does not count, if it is too fast to have taken a corner."""
    if course.wholeness == SURELY_WHOLE and (corner := missed_corner(lap.speed, usual)) is not None:
        ratio = lap.speed[corner] / usual[corner]
        return (
            f"Off course: at {course.axis[corner]:.0f} m the car goes {ratio:.1f} times as fast as the usual "
            f"lap, so it misses the corner there. {OWN_CONTEXT}"
        )
    return None


def _skip_slow(laps: list[Lap], course: Course, crawl_time: float) -> Array:
    """Mark as skipped the laps that are not driven at full effort, and return the driver's usual speeds.

    The laps must all be on the same surface, such as dry. The usual speeds are the median speed trace of the
    quickest laps.
    """
    flying = [lap for lap in laps if not lap.skipped]
    times = [lap.duration for lap in flying]
    fastest = sorted(flying, key=lambda lap: lap.duration)[:NEIGHBOURS]
    peers = [lap.speed for lap in fastest if lap.duration < SLOW * min(times)]
    own = np.median(peers, axis=0) if len(peers) > 1 else peers[0]
    for lap in flying:
        lap.skipped = _misshapen(lap, own, course, min(times), crawl_time)
    if len(flying) == 1:
        return own

    for ordered, limit in ((flying, SLOWER_THAN_BEFORE), (flying[::-1], SLOWER_THAN_AFTER)):
        recent: list[float] = []
        for lap in ordered:
            if not lap.skipped and recent and lap.duration > limit * min(recent[-NEIGHBOURS:]):
                lap.skipped = _slow(lap.duration, min(recent[-NEIGHBOURS:]))
            if not lap.skipped:
                recent.append(lap.duration)
    lost = _lost_to_slow_periods(laps, own, course)
    for order, lap in enumerate(flying):
        if lap.skipped or lap is fastest[0]:
            continue
        if lap.duration > SLOW * min(times) and lap.duration > SLOW * (usual := _settled_pace(times, order)):
            lap.skipped = _slow(lap.duration, usual)
        elif lost[lap.index] > SHARE_OF_PERIOD * min(times):
            lap.skipped = (
                f"{SAFETY_CAR}: it loses {lost[lap.index]:.1f} s in a stretch driven far off the driver's "
                "own pace. Restore it if it was driven in earnest."
            )
    return own


def _misshapen(lap: Lap, own: Array, course: Course, best: float, crawl_time: float) -> str | None:
    """Return the reason to skip a lap whose speed trace shows a crawl or a hold-up, or else None.

    The trace is compared with `own`, the driver's usual one, or with the course's if this lap is itself
    `own`. A spin or the pit lane makes a crawl, and a safety car makes a hold-up.
    """
    alone = lap.speed is own
    usual = np.maximum(course.traces["speed"], 0.1) if alone else own
    least = ANY_CORRELATION if alone else OWN_CORRELATION
    is_slower = (1 / lap.speed).sum() > SLOW * (1 / usual).sum()
    held_up = is_slower and not is_flat(usual) and correlation(lap.speed, usual) < least
    if held_up and alone:
        return "Safety-car or cool-down lap: it is slow, and its speed does not follow the corners."
    crawl = _crawl(lap.speed, usual, course.axis, CRAWL_ALONE if alone else CRAWL, crawl_time)
    slow = _slow(lap.duration, best) if held_up else None
    return slow if slow and median(lap.speed / usual) < 1 / SLOW else crawl or slow


def _slow(duration: float, own: float) -> str:
    return (
        f"{SAFETY_CAR}: {duration:.1f} s is {duration / own - 1:.0%} slower than the driver's own "
        f"{own:.1f} s in this outing. Restore it if it was driven in earnest."
    )


def _crawl(speed: Array, usual: Array, axis: Array, limit: float, seconds: float) -> str | None:
    """Return why a lap does not count if part of it is very slow, as in the pit lane or a spin, or None.

    A part is very slow if its ratio of `speed` to `usual` is below `limit` times the lap's median ratio.
    """
    ratio = speed / usual
    for stretch in runs(ratio < limit * median(ratio)):
        first, last = stretch.start, stretch.stop - 1
        found = f"{ratio[stretch].min():.0%} of the usual speed"
        if axis[first] <= PIT_ZONE * axis[-1]:
            return f"Out-lap: it begins at {found}, as from the pit lane. Only flying laps count."
        if axis[last] >= (1 - PIT_ZONE) * axis[-1]:
            return f"In-lap: it ends at {found}, as in the pit lane or behind a safety car."
        if np.sum(axis[1] / speed[stretch]) >= seconds:
            return (
                f"Spin or off: the recorded speed falls to {found} at {axis[first]:.0f} m. "
                "Restore the lap if it was driven in earnest."
            )
    return None


def _low_grip_spells(flying: list[Lap], own: Array) -> list[list[Lap]]:
    """Return each series of slow laps that is explained by low grip, such as undeclared rain.

    Low grip costs most speed in the corners, while a safety car or a cool-down lap costs most on the
    straights. If both lose alike, only a series of several laps counts. `own` is the driver's usual speed
    trace.
    """
    best = min(lap.duration for lap in flying)
    spells = []
    for is_slow, run in groupby(flying, key=lambda lap: lap.duration > SLOW * best):
        if is_slow and not is_flat(own):
            corners, straights = np.array_split(np.argsort(own), 4)[::3]
            contrasts = [
                (lap, median((lap.speed / own)[straights]) - median((lap.speed / own)[corners]))
                for lap in run
                if correlation(lap.speed, own) > CLOSE_CORRELATION
            ]
            earnest = [lap for lap, contrast in contrasts if contrast > -SAME_LOSS]
            if len(earnest) >= NEIGHBOURS or any(contrast > SAME_LOSS for _, contrast in contrasts):
                spells.append(earnest)
    return spells


def _settled_pace(durations: list[float], index: int) -> float:
    """Return the median time of the laps around lap `index`, or infinity if they are erratic or improving."""
    first = max(min(index - AROUND // 2, len(durations) - AROUND), 0)
    around = np.array(durations[first : first + AROUND])
    usual = median(around)
    alike = np.count_nonzero(np.abs(around / usual - 1) < SETTLED)
    return usual if alike > max(NEIGHBOURS, len(around) / 2) else np.inf


def _lost_to_slow_periods(laps: list[Lap], own: Array, course: Course) -> dict[int, float]:
    """Return the seconds that each lap loses to long stretches far off the driver's `own` speed.

    A slow stretch may continue into the next lap, so the result does not depend on where the start line is.
    """
    usual, width = course.axis[1] / own[:-1], round(EASING_SPAN * len(own))
    indexes, speeds = np.array([lap.index for lap in laps]), np.array([lap.speed[:-1] for lap in laps])
    lost: list[float] = []
    for stint in np.split(speeds, np.flatnonzero((np.diff(indexes) > 1) | (not course.closed)) + 1):
        seconds = course.axis[1] / stint
        taken, due = (uniform_filter1d(one.ravel(), width) for one in (seconds, np.tile(usual, len(stint))))
        slowness = (taken / due).reshape(seconds.shape)
        pace = _pace_shown(np.maximum(np.sort(slowness)[:, len(usual) // 4], 1))[:, None]
        losses, counted = (seconds - pace * usual).ravel(), np.zeros(seconds.size)
        for period in runs((slowness > EASING * pace).ravel()):
            if losses[period].sum() > SLOW_PERIOD * usual.sum():
                counted[period] = losses[period]
        lost += counted.reshape(seconds.shape).sum(axis=1).tolist()
    return dict(zip(indexes.tolist(), lost, strict=True))


def _pace_shown(quarters: Array) -> Array:
    """Return each lap's baseline pace, against which its slow parts are detected.

    A pace is the time taken divided by the driver's usual time, and `quarters` holds each lap's lower
    quartile of it. The baseline is that quartile, capped by the neighbouring laps' so that a lap which is
    slow throughout is still detected.
    """
    around = sliding_window_view(np.pad(quarters, NEIGHBOURS, "edge"), 2 * NEIGHBOURS + 1)
    before, after = around[:, :NEIGHBOURS].min(axis=1), around[:, -NEIGHBOURS:].min(axis=1)
    shown = np.minimum(before * SLOWER_THAN_BEFORE, after * SLOWER_THAN_AFTER) / EASING
    return np.asarray(np.minimum(quarters, shown))


# Drift: a logger that numbers its rows at a fixed rate gets a lap's time wrong if it loses or repeats rows a
# few at a time. No single step is abrupt enough to be a `Break`, so the steps of each stretch are summed.

DRIFT_STEP = 2.0  # s over which progress is compared with the clock
MIN_STEPS = 5
MAX_STEP_LEAD = 0.4  # s that one step counts for, since a wheel that locks or spins gives more
MIN_DRIFT = 0.3  # s
DRIFT_RATE = 0.005  # of a stretch's time, by which tyres and lines make speed and path differ
NOISE_MULTIPLE = 4.0  # times what the signal's noise adds up to over a stretch
TRUE_SCALE = 0.005  # within which a lap's speed agrees with its path as it is
KEPT_SHARE = 2 / 3  # of what a stretch gains, that the whole lap must keep
MIN_TIMER_DRIFT = 0.2  # s


def clock_drifts(outing: Outing, stretches: list[Stretch]) -> list[str | None]:
    """Check each stretch for a logger clock that runs fast or slow, which would make its lap time wrong.

    Returns, for each stretch, the reason for skipping it, or None. The clock is compared with the lap timer,
    and with the time that distance and speed imply.
    """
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
    """Return times about `DRIFT_STEP` apart that divide a stretch evenly, clipped to the recording."""
    start, end = np.clip((stretch.start, stretch.end), *outing.ends)
    return np.linspace(start, end, min(int((end - start) / DRIFT_STEP), len(outing.time)) + 1)


def _ratios(outing: Outing, moments: Array) -> Array | None:
    """Return the distance covered between consecutive `moments`, divided by what the speed implies.

    The moments are about `DRIFT_STEP` seconds apart. The ratio is NaN for an interval with a gap in the data,
    or at a crawl. Returns None if too few intervals have a ratio.
    """
    if outing.travelled is None or len(moments) <= MIN_STEPS:
        return None
    rows = outing.rows(moments[0], moments[-1])
    time, travelled = outing.time[rows], outing.travelled[rows.start :][: len(outing.time[rows]) - 1]
    unseen = np.isnan(travelled + outing.channels["speed"][rows][1:])
    sums = (*running_sum(np.array([np.where(unseen, 0, travelled), unseen])), outing.rolled[rows])
    moved, gaps, rolled = (np.diff(np.interp(moments, time, one)) for one in sums)
    known = (gaps == 0) & (rolled > 2 * STANDSTILL * DRIFT_STEP)
    return moved / np.where(known, rolled, np.nan) if np.count_nonzero(known) >= MIN_STEPS else None


def _usual(laps: list[Array]) -> tuple[float, float]:
    """Return the usual ratio of distance covered to distance implied by speed, and the noise in seconds.

    `laps` holds each lap's ratios at short time steps, and the noise is that of one step. Wheel speed may be
    off by a constant factor. If some laps have a ratio of 1, only those are used. The exception is a single
    such lap among several, because its clock's drift may happen to cancel the factor.
    """
    known = [one[np.isfinite(one)] for one in laps]
    scales = np.array([median(one) for one in known])
    exact = scales[np.abs(scales - 1) < TRUE_SCALE]
    noise = median(np.array([median(np.abs(np.diff(one))) for one in known]))
    sound = exact if exact.size >= min(2, len(scales) / 2) else scales
    return max(median(sound), 1e-3), DRIFT_STEP * noise


def _leads(ratios: Array, scale: float) -> Array:
    """Return the clock's error in each time step: the seconds that distance implies, minus those logged.

    `ratios` holds each step's distance covered divided by the distance that speed implies, and `scale` is the
    usual value of that ratio.
    """
    return np.asarray(np.clip(DRIFT_STEP * (ratios / scale - 1), -MAX_STEP_LEAD, MAX_STEP_LEAD))


def _lasting_lead(leads: Array, noise: float) -> float:
    """Return the seconds by which the file's clock mistimes a lap, or 0 if the error is not significant.

    `leads` holds, for each time step, the seconds that the distance covered and the speed imply, minus the
    seconds that the file's clock counted. The result is their sum, so it is positive if the clock counted too
    little, as when rows were lost.

    The error is significant if two things hold. Some long stretch of the lap must gather more error than
    `noise`, the noise of one step, can explain. And most of that error must remain at the end of the lap,
    because the error of a signal that is merely delayed cancels out later.
    """
    sums, worst = running_sum(leads), 0.0
    if abs(sums[-1]) <= MIN_DRIFT * KEPT_SHARE:
        return 0.0
    for count in np.unique(np.geomspace(MIN_STEPS, len(leads), 8).round().astype(int)):
        gained = float((np.sign(sums[-1]) * (sums[count:] - sums[:-count])).max())
        if gained > MIN_DRIFT + DRIFT_RATE * DRIFT_STEP * count + NOISE_MULTIPLE * noise * np.sqrt(count):
            worst = max(worst, gained)
    return float(sums[-1]) if 0 < worst * KEPT_SHARE < abs(sums[-1]) else 0.0


def _timer_lead(outing: Outing, moments: Array) -> float:
    """Return how many more seconds the lap timer counts than the file's clock, over the span of `moments`.

    The result is 0 if there is no timer, or if the difference is within the timer's jitter.
    """
    if (timer := outing.timer) is None:
        return 0.0
    rows = slice(*timer.time.searchsorted(moments[[0, -1]]))
    ticks, counted = np.diff(timer.time[rows]), np.diff(timer.values[rows])
    gains = counted - ticks
    # A larger step is the timer's reset, or else a break.
    leads = running_sum(gains[np.abs(gains) < DRIFT_STEP / 2])
    if len(leads) < 4 * MIN_STEPS:
        return 0.0
    seconds = median(leads[-MIN_STEPS:]) - median(leads[:MIN_STEPS])
    return seconds if abs(seconds) > MIN_TIMER_DRIFT + JITTER_SDS * robust_sd(gains) else 0.0


# Duplicates: one lap that was exported twice, perhaps with different filters or channels.

OFFSET = "lateral_offset"
STEP = 0.25  # s between the points that are compared
BLUR = 1.5  # s
DERIVATIVES = 4  # that stand for a filter, delay included
MAX_TIME_APART = 1.0  # s, in the median
SPEED_TOLERANCES = ((0.025, 0.55), (0.12, 0.12))
"""What may be left of the difference in speed, in m/s and as a share of it. A heavy filter leaves more."""
CHANNEL_TOLERANCE = 0.06  # of a channel's standard deviation, in the median
OTHER_SENSOR = 0.05  # m/s by which a speed that is derived from position differs from a measured one
NEGLIGIBLE = 1e-4  # m/s
SAME_PATH = 0.05  # m, in the median: six decimals of a degree are 0.1 m
SAME_TIME = 0.01  # s, in the median


def same_lap(first: Channels, second: Channels) -> bool:
    """Whether two aligned laps are exports of the same lap.

    They are compared at equal times, because a lap's estimated positions depend on which channels it has.
    """
    if not all("speed" in lap and TIME in lap for lap in (first, second)):
        return False
    if len(first[TIME]) != len(second[TIME]) or (apart := _size(first[TIME] - second[TIME])) > MAX_TIME_APART:
        return False
    before, left = _difference(first, second, "speed")
    same_speed = any(left <= min(limit, share * before + NEGLIGIBLE) for limit, share in SPEED_TOLERANCES)
    if not same_speed and not (apart < SAME_TIME and _same_fixes(first, second, before)):
        return False
    return all(
        _difference(first, second, name)[1] <= CHANNEL_TOLERANCE * np.nanstd(first[name]) + NEGLIGIBLE
        for name in first.keys() & second.keys() - {TIME, "speed", OFFSET, "gear"}
        # A leading space marks a trace that was derived here, such as a slide's, which any filter changes.
        if not name.startswith(" ")
    )


def _same_fixes(first: Channels, second: Channels, speed_difference: float) -> bool:
    """Whether two laps have the same positions, as when an export without speed derives it from position."""
    if OFFSET not in first or OFFSET not in second:
        return False
    # Laps that lie on the outline itself share a path without being one lap.
    is_telling = speed_difference > OTHER_SENSOR or _size(first[OFFSET]) > 2 * SAME_PATH
    return is_telling and _size(first[OFFSET] - second[OFFSET]) < SAME_PATH


def _size(gap: Array) -> float:
    seen = np.abs(gap[np.isfinite(gap)])
    return median(seen) if seen.size else 0.0


def _difference(first: Channels, second: Channels, name: str) -> tuple[float, float]:
    """Return two laps' mean absolute difference in a channel, and their median residual difference.

    The residual is what remains after regressing out the time shift, smoothing and rate that differ by
    export.
    """
    seen = np.isfinite(first[TIME] + second[TIME] + first[name] + second[name])
    seen[[0, -1]] = False  # half cells, whose means are off their points
    if np.count_nonzero(seen) < len(seen) / 2:
        return (np.inf, np.inf) if name == "speed" else (0.0, 0.0)
    (own_time, own), (other_time, other) = ((lap[TIME][seen], lap[name][seen]) for lap in (first, second))
    kernels = _derivative_kernels()
    time = np.arange(own_time[0], own_time[-1], STEP)
    padded = np.concatenate([[time[0]] * (len(kernels) // 2), time, [time[-1]] * (len(kernels) // 2)])
    ours, theirs = np.interp(padded, own_time, own), np.interp(padded, other_time, other)
    gap = np.convolve(ours - theirs, kernels[:, 0], "valid")
    design = sliding_window_view(ours + theirs, len(kernels)) @ kernels
    # Exports that are cut a sample apart at either end also run at slightly different rates.
    design[:, 0] = design[:, 1] * time / time[-1]
    left = gap - design @ np.linalg.lstsq(design, gap)[0]
    return float(np.abs(own - other).mean()), _size(left)


@cache
def _derivative_kernels() -> Array:
    """Return, as columns, a Gaussian kernel of BLUR seconds and the kernels of its derivatives."""
    reach = round(4 * BLUR / STEP)
    kernels = [np.pad(np.exp(-0.5 * (np.arange(-reach, reach + 1) * STEP / BLUR) ** 2), DERIVATIVES)]
    for _ in range(DERIVATIVES):
        kernels.append(np.convolve(kernels[-1], (0.5, 0, -0.5), "same"))
    return np.asarray(np.column_stack(kernels) / kernels[0].sum())
