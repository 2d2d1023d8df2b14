"""Finds where a recording is not one continuous, legal drive. `clean` calls it before any lap is cut.

A car's progress is recorded several times over: by the clock and the speed, and by position, distance or a
lap timer. Where one of these signals slips against the others and stays out, the game was paused, rewound or
restarted, or rows were lost. A spike or a late fix slips and comes back, and is no break.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sports.racing.laps.outing import MAX_GAP, MIN_LAP_LENGTH, STANDSTILL, Break
from sports.recording import Recording, Series
from sports.signals import integral, median, quantile, runs
from sports.trial import Array

COMPARISON_STEP = 0.2  # s between the samples that are compared
MAX_ACCELERATION = 25.0  # m/s²: a harder change of velocity is examined
MAX_SPEED_STEP = 6.0  # m/s by which speed may change across the line, besides braking
MIN_SLIP = 4.0  # m
MIN_SLIP_TIME = 0.2  # s at the car's speed
NOISE_MULTIPLE = 4.0  # times the signal's usual error in one step
RECOVERY_TIME = 15.0  # s within which a signal that was merely late comes back
FAULTY_INTERVAL = 120.0  # s: a signal that slips each way more often than this is not believed
FLAG_DELAY = 2.0  # s for which a game's verdict on one lap may linger into the next
ONLY_CONTINUOUS = "Only laps driven in one go count."
REWIND = "Rewind or restart: {what}, {{into}} s into the lap. " + ONLY_CONTINUOUS


def stated_rewinds(recording: Recording) -> list[Break]:
    """Return a break wherever the file's own clock was set back."""
    reason = REWIND.format(what="the clock is set back")
    return [Break(moment - 0.01, moment + 0.01, reason) for moment in recording.rewinds]


def invalid_stretches(recording: Recording) -> list[Break]:
    """Return the stretches in which a game flags the current lap as invalid."""
    reason = "Invalid lap: the game rules it out {into} s into the lap, as it does for leaving the track."
    return [
        Break(flag.time[run.start], flag.time[run.stop - 1], reason, FLAG_DELAY)
        for name, invalid in (("lap_valid", 0), ("lap_invalid", 1))
        if (flag := recording.channels.get(name))
        for run in runs(flag.values == invalid)
    ]


def measured_breaks(time: Array, progress: NDArray[Any], speed: Series | None) -> list[Break]:
    """Return the breaks in one signal of progress: positions as complex metres, or a distance in metres."""
    return _breaks(time, progress, speed, None if speed is None else _driven(speed, time))


def timer_breaks(timer: Series, speed: Series) -> list[Break]:
    """Return the breaks in a running lap timer, which is read as a distance driven at an even speed."""
    fresh = np.append(True, np.diff(timer.values) != 0)
    time, seconds, pace = timer.time[fresh], timer.values[fresh], float(speed.values.mean())
    is_running = len(time) > 1 and abs(median(np.diff(seconds) / np.diff(time)) - 1) < 0.1
    return _breaks(time, pace * seconds, speed, pace * time) if is_running else []


def _driven(speed: Series, time: Array) -> Array:
    return np.interp(time, speed.time, integral(speed.time, speed.values))


def _breaks(time: Array, progress: NDArray[Any], speed: Series | None, due: Array | None) -> list[Break]:
    """Examine each abrupt change in the signal's own velocity. `due` is the progress that speed implies."""
    kept = np.append(True, np.diff(np.floor((time + 1e-3) / COMPARISON_STEP)) > 0)
    time, progress, due = time[kept], progress[kept], None if due is None else due[kept]
    if len(time) < 10:
        return []
    steps = np.diff(time)
    velocity, shorter = np.diff(progress) / steps, np.minimum(steps[1:], steps[:-1])
    jolts = np.abs(np.diff(velocity)) * shorter
    noise = NOISE_MULTIPLE * quantile(jolts, 0.9)
    is_abrupt = jolts > np.maximum(MAX_ACCELERATION * shorter**2, 0.75 * noise) + 1
    # A pause leaves one long step, since its repeated values have been dropped.
    abrupt = 1 + np.flatnonzero(is_abrupt | (np.maximum(steps[1:], steps[:-1]) > 2.2 * median(steps)))
    events = np.split(abrupt, np.flatnonzero(np.diff(abrupt) > 2) + 1) if abrupt.size else []
    found = (_slip(time, progress, speed, due, slice(one[0] - 1, one[-1] + 2), noise) for one in events)
    slips = [slip for slip in found if slip]
    # Rewinds only lose ground and lost rows only gain it. A signal that keeps doing both is faulty itself.
    gains = [metres > 0 for metres, one in slips if one.reason]
    if min(gains.count(True), gains.count(False)) > max(1, (time[-1] - time[0]) / FAULTY_INTERVAL):
        return []
    # It takes more to condemn a lap than to suspect a signal, and more again with no speed to confirm it.
    least = noise * (4 if due is None else 2)
    lasting: list[tuple[float, Break]] = []
    for metres, one in slips:
        recent = lasting and one.start - lasting[-1][1].end < RECOVERY_TIME
        undoes = recent and metres * lasting[-1][0] < 0
        if undoes and abs(metres + lasting[-1][0]) < max(abs(metres) / 3, least):
            lasting.pop()
        else:
            lasting.append((metres, one))
    return [one for metres, one in lasting if one.reason and abs(metres) > least]


def _slip(
    time: Array, progress: NDArray[Any], speed: Series | None, due: Array | None, rows: slice, noise: float
) -> tuple[float, Break] | None:
    """Return the metres that the signal gains over these rows, and the break. None if it keeps step.

    A distance that resets at the line slips too, and gives a break without a reason.
    """
    first, last = rows.start, rows.stop - 1
    before, after = max(first - 2, 0), min(last + 2, len(time) - 1)
    velocities = [
        (progress[j] - progress[i]) / (time[j] - time[i])
        for i, j in ((before, first), (last, after))
        if j > i
    ]
    if not velocities or (pace := float(np.abs(velocities).mean())) < STANDSTILL:
        return None
    seconds, moved = time[last] - time[first], progress[last] - progress[first]
    heading = np.mean([one / (abs(one) + 1e-9) for one in velocities])  # shorter in a bend, as the chord is
    forward = abs(moved) * (1 if (moved * np.conj(heading)).real >= 0 else -1)
    # A wheel that locks or spins misleads the speed, so the signal must also depart from its own pace.
    expected = [pace * seconds] if due is None else [pace * seconds, due[last] - due[first]]
    allowed = max(MIN_SLIP, MIN_SLIP_TIME * pace, noise)
    start, end = time[first + 1], time[last - 1]

    def slip(metres: float, reason: str) -> tuple[float, Break]:
        return metres, Break(float(start), float(max(end, start + 0.01)), reason)

    if not np.iscomplexobj(progress) and forward < -MIN_LAP_LENGTH and progress[last] < progress[first] / 2:
        speeds = np.interp([start, end], speed.time, speed.values) if speed else np.zeros(2)
        restarts = np.ptp(speeds) > MAX_SPEED_STEP + MAX_ACCELERATION * (end - start)
        return slip(forward, REWIND.format(what="the car is put back at the line") if restarts else "")
    if seconds > MAX_GAP + 1:
        # Over so long a time the car may have gone anywhere, unless its speed stood still as well.
        longest = first + int(np.argmax(np.diff(time[rows])))
        start, end = time[longest : longest + 2]
        held = np.empty(0) if speed is None else speed.values[(speed.time > start) & (speed.time < end - 0.5)]
        if len(held) < 2 or np.ptp(held[len(held) // 10 :]) > 0 or abs(moved) > min(expected) / 3:
            return None
    reverses = abs(heading) < 0.5 and abs(velocities[0] - velocities[-1]) > MAX_ACCELERATION * (seconds + 0.4)
    shortest = 0.95 * abs(heading) * min(expected) - allowed
    if reverses or forward < min(shortest, 0):
        return slip(forward - expected[-1], REWIND.format(what="the car is put back"))
    if forward < shortest:
        lost = expected[-1] - forward
        reason = f"Pause or rewind: the clock runs {lost / pace:.1f} s in which the car does not advance"
        return slip(-lost, f"{reason}, {{into}} s into the lap. {ONLY_CONTINUOUS}")
    if forward > 1.05 * max(expected) + allowed:
        gained = forward - expected[-1]
        reason = f"Jump: the car moves {gained:.0f} m further than its speed allows, {{into}} s into the lap"
        return slip(gained, f"{reason}, as in a cut or a restart, or when rows are lost. {ONLY_CONTINUOUS}")
    return None
