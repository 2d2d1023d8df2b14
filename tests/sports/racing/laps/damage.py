"""Simulated outings with the faults that real files have, and the true time of each of their laps."""

from dataclasses import dataclass

import numpy as np

from tests.sports.racing.laps.synthetic import GPS, POINTS, Circuit, circuit, drive, slowed, without

LAPS = 7
LOGGERS = [
    ("speed",),
    ("speed", "steering"),
    ("speed", "lap"),
    ("speed", "distance"),
    ("speed", "lap_timer"),
    ("speed", "lateral_accel", "lap_timer", "distance"),
    ("speed", *GPS),
    ("speed", "lap_timer", *GPS),
    ("speed", "distance", "lap", *GPS),
    ("lap_timer", *GPS),
]


@dataclass
class Outing:
    track: Circuit
    channels: dict
    crossings: np.ndarray  # of the true line
    rng: np.random.Generator
    spoiled: int | None = None  # the lap that must not count

    @property
    def lap_times(self):
        return np.diff(self.crossings)

    def mark(self, moments):
        """Sets the lap counter and the lap timer as if the line were crossed then."""
        time = self.channels["time"]
        self.channels["lap"] = 1.0 + np.searchsorted(moments, time)
        self.channels["lap_timer"] = time - np.r_[-30, moments][np.searchsorted(moments, time)]


def outing(seed, length=3000.0, rate=10.0, pits=False):
    """Five whole laps, each driven a little differently and logged with noise."""
    rng, track = np.random.default_rng(seed), circuit(seed % 50, length)
    turns, step = np.linspace(0, 2 * np.pi, POINTS), length / POINTS
    laps = [
        track.speeds(braking=rng.uniform(10.5, 11))
        * (1 + sum(rng.normal(0, 0.006) * np.sin(k * turns) for k in (0.5, 1, 2, 3.5)))
        for _ in range(LAPS)
    ]
    start = rng.uniform(0.2, 0.8) * length
    if pits:
        place, stop = rng.uniform(0.1, 0.9) * length, rng.integers(2, 5)
        laps[0] = slowed(laps[0], 0, start + 1, 0.5, step)
        laps[stop] = slowed(laps[stop], place, place + 2 * step, 0.3, step)
    channels = drive(track, laps, rate, start, rng.uniform(0.2, 0.8) * length)
    time, after = channels["time"], np.flatnonzero(np.diff(channels["lap"])) + 1
    crossings = time[after] - channels["distance"][after] / channels["speed"][after]
    drift = rng.uniform(0.99, 1.01) + 0.002 * np.sin(time / rng.uniform(10, 40))
    channels["speed"] = np.abs(channels["speed"] * drift + rng.normal(0, 0.05, len(time)))
    for name in GPS:
        channels[name] += (rng.normal(0, 0.2, len(time)) + np.sin(time / 100 + rng.uniform(0, 7))) / 111_195
    made = Outing(track, channels, crossings, rng)
    made.mark(crossings)
    return made


def sound(outing):
    pass


def late_clock(outing):
    outing.mark(outing.crossings + outing.rng.uniform(0.5, 2, LAPS - 1))


def one_late_mark(outing):
    outing.mark(
        outing.crossings + outing.rng.uniform(0.8, 2) * (np.arange(LAPS - 1) == outing.rng.integers(1, 5))
    )


def missed_mark(outing):
    outing.mark(np.delete(outing.crossings, outing.rng.integers(1, 5)))


def extra_mark(outing):
    lap = outing.rng.integers(5)
    outing.mark(
        np.sort(
            [*outing.crossings, outing.crossings[lap] + outing.rng.uniform(0.2, 0.8) * outing.lap_times[lap]]
        )
    )


def distance_above_zero(outing):
    lap = np.searchsorted(outing.crossings, outing.channels["time"])
    outing.channels["distance"] += outing.rng.uniform(8, 45, LAPS)[lap]


def lap_without_position(outing):
    lap = outing.rng.integers(5)
    _lose_position(outing, *outing.crossings[lap : lap + 2])


def hole_in_position(outing):
    start = outing.rng.uniform(0, outing.crossings[-1])
    _lose_position(outing, start, start + outing.rng.uniform(0.1, 2) * outing.lap_times[0])


def gap(outing):
    start = outing.rng.choice(outing.crossings[1:-1]) + outing.rng.uniform(-12, 12)
    outing.channels = without(outing.channels, start, start + outing.rng.uniform(1, 15))


def pause(outing):
    row, count, rows = _somewhere(outing)
    _replay(outing, np.r_[rows[:row], np.full(count, row), rows[row:]])


def pause_without_rows(outing):
    row, count, _ = _somewhere(outing)
    outing.crossings[outing.spoiled + 1 :] += count / 10
    outing.channels["time"][row:] += count / 10


def rewind(outing):
    row, count, rows = _somewhere(outing)
    _replay(outing, np.r_[rows[:row], rows[row - count :]])


def rewind_played_backwards(outing):
    row, count, rows = _somewhere(outing)
    _replay(outing, np.r_[rows[:row], rows[row : row - count : -2], rows[row - count :]])


def jump(outing):
    row, count, rows = _somewhere(outing)
    _replay(outing, np.r_[rows[:row], rows[row + count :]])


def rows_lost_singly(outing):
    _replay(outing, np.delete(np.arange(len(outing.channels["time"])), _scattered(outing)))


def rows_repeated_singly(outing):
    _replay(outing, np.sort(np.r_[np.arange(len(outing.channels["time"])), _scattered(outing)]))


def _scattered(outing):
    """Choose the lap to spoil, and return one in every 8 to 20 of its rows, over half of it or more."""
    outing.spoiled = lap = int(outing.rng.integers(5))
    first, last = outing.channels["time"].searchsorted(outing.crossings[lap : lap + 2]) + np.array([3, -3])
    last -= int(outing.rng.uniform(0, 0.5) * (last - first))
    return np.arange(first, last, min(outing.rng.integers(8, 21), (last - first) // 20))


def restart(outing):
    """The game puts the car back a little before the line, so the lap that follows is a whole one."""
    row, _, rows = _somewhere(outing)
    time, lap = outing.channels["time"], outing.spoiled
    back = int(time.searchsorted(outing.crossings[lap] - 4))
    again = outing.crossings[lap:] + (row - back) * time[1]
    crossings = np.r_[outing.crossings[: lap + 1], again]
    _replay(outing, np.r_[rows[:row], rows[back:]])
    outing.crossings = crossings


def cut(outing):
    """The car goes straight across the bend where that gains most, at the speed of its entry."""
    row, _, rows = _somewhere(outing)
    channels, step = outing.channels, outing.channels["time"][1]
    points, driven = channels["x"] + 1j * channels["y"], np.cumsum(channels["speed"]) * step
    starts = np.arange(row - 100, row + 50)
    for metres in range(60, 1000, 20):
        ends = driven.searchsorted(driven[starts] + metres)
        gains = metres - np.abs(points[ends] - points[starts])
        if gains.max() > max(25, outing.track.length / 80):
            break
    first, last = starts[gains.argmax()], ends[gains.argmax()]
    speeds = channels["speed"][[first, last]]
    count = round(abs(points[last] - points[first]) / speeds.mean() / step)
    ends = {name: channels[name][[first, last]] for name in (*GPS, "distance")}
    _replay(outing, np.r_[rows[:first], np.full(count, first), rows[last:]])
    across, speed = slice(first, first + count), np.linspace(*speeds, count)
    outing.channels["speed"][across] = speed
    outing.channels["steering"][across] = outing.channels["lateral_accel"][across] = 0
    for name, (before, after) in ends.items():
        outing.channels[name][across] = before + (after - before) * (np.cumsum(speed) - speed) / speed.sum()
    outing.mark(outing.crossings)


def _somewhere(outing):
    """Choose the lap to spoil. Return a row well inside it, 1.5 to 4 s in rows, and all the rows."""
    outing.spoiled = lap = int(outing.rng.integers(5))
    time = outing.channels["time"]
    moment = outing.crossings[lap] + outing.rng.uniform(0.3, 0.55) * outing.lap_times[lap]
    return int(time.searchsorted(moment)), int(outing.rng.integers(15, 40)), np.arange(len(time))


def _replay(outing, rows):
    """Put these rows under a clock that runs evenly, as a logger of a game's packets does."""
    time = outing.channels["time"]
    outing.channels = {name: values[rows] for name, values in outing.channels.items()}
    outing.channels["time"] = time[1] * np.arange(len(rows))
    outing.crossings[outing.spoiled + 1 :] += time[1] * (len(rows) - len(time))


def _lose_position(outing, start, end):
    for name in GPS:
        outing.channels[name][(outing.channels["time"] > start) & (outing.channels["time"] < end)] = np.nan


DAMAGE = [
    sound,
    late_clock,
    one_late_mark,
    missed_mark,
    extra_mark,
    distance_above_zero,
    lap_without_position,
    hole_in_position,
    gap,
]
SPOILING = {
    pause: {"Pause or rewind"},
    pause_without_rows: {"Pause or rewind", "Long gap"},
    rewind: {"Rewind or restart", "Pause or rewind"},
    rewind_played_backwards: {"Rewind or restart", "Pause or rewind"},
    jump: {"Jump"},
    rows_lost_singly: {"Lost rows", "Jump"},
    rows_repeated_singly: {"Repeated rows", "Pause or rewind"},
    restart: {"Rewind or restart", "Jump"},
    cut: {"Off course"},
}
"""Damage after which a lap must not count, and the reasons that are true of it."""
