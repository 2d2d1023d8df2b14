"""Simulated outings whose true laps are known. They share no code with the product's own simulator."""

from dataclasses import dataclass

import numpy as np
import orjson

from sports.layout import ContextSettings, StartLine
from sports.racing.spec import RACING
from sports.racing.sport import Racing
from sports.trial import ReadOptions

POINTS = 2000
ORIGIN = StartLine(latitude=50.4, longitude=6.0)
UNITS = {
    "time": "s",
    "speed": "m/s",
    "distance": "m",
    "steering": "deg",
    "lateral_accel": "m/s^2",
    "lateral_offset": "m",
    "latitude": "deg",
    "longitude": "deg",
    "lap_timer": "s",
    "x": "m",
    "y": "m",
}
GPS = ("latitude", "longitude")


@dataclass(frozen=True)
class Circuit:
    points: np.ndarray  # complex, evenly spaced
    length: float

    @property
    def curvature(self):
        steps = np.roll(self.points, -1) - self.points
        return np.angle(steps / np.roll(steps, 1)) * POINTS / self.length

    def backwards(self):
        return Circuit(np.roll(self.points[::-1], 1), self.length)

    def line(self, metres=0.0):
        point = self.points[round(metres / self.length * POINTS)]
        return StartLine(**dict(zip(GPS, degrees(point), strict=True)))

    def speeds(self, grip=12.0, braking=11.0, top=60.0):
        """The speed at each point, for a driver who uses that much grip and brakes that hard."""
        step = self.length / POINTS
        squared = np.tile(np.minimum(grip / (np.abs(self.curvature) + 1e-6), top**2), 3)
        gained, lost = (2 * rate * step * np.arange(3 * POINTS) for rate in (grip / 3, braking))
        squared = np.minimum.accumulate(squared - gained) + gained
        squared = np.minimum.accumulate((squared + lost)[::-1])[::-1] - lost
        return np.sqrt(squared[POINTS : 2 * POINTS])

    def lap_time(self, speeds):
        return float(np.sum(self.length / POINTS / speeds))


def circuit(seed=0, length=3000.0):
    """A wavy loop that starts on its fastest stretch."""
    rng = np.random.default_rng(seed)
    angle = np.linspace(0, 2 * np.pi, 5 * POINTS + 1)
    waves = sum(rng.uniform(0.1, 0.55) / k * np.cos(k * angle + rng.uniform(0, 7)) for k in range(2, 8))
    points = np.exp(waves + 1j * angle)
    along = np.r_[0, np.cumsum(np.abs(np.diff(points)))]
    points = np.interp(np.arange(POINTS) / POINTS * along[-1], along, points) * length / along[-1]
    return Circuit(np.roll(points, 20 - np.argmax(Circuit(points, length).speeds(top=200))), length)


def degrees(points):
    east = points.real / 111_195 / np.cos(np.radians(ORIGIN.latitude))
    return ORIGIN.latitude + points.imag / 111_195, ORIGIN.longitude + east


def drive(track, laps, rate=10.0, start=0.0, stop=0.0, line=0.0, wide=0.0):
    """Every channel of an outing, from `start` metres into its first lap to `stop` short of its end.

    The logger's own line is `line` metres past the circuit's. `wide` is how far the car runs wide of apexes.
    """
    speeds = np.r_[np.concatenate(laps), laps[-1][0]]
    metres = np.arange(len(speeds)) * track.length / POINTS
    clock = np.r_[0, np.cumsum(2 * np.diff(metres) / (speeds[1:] + speeds[:-1]))]
    first, last = np.interp([start, metres[-1] - stop], metres, clock)
    time = np.linspace(first, last, round((last - first) * rate) + 1)
    place, speed = np.interp(time, clock, metres), np.interp(time, clock, speeds)

    def here(values):
        return np.interp(place, metres[:POINTS], values, period=track.length)

    heading = np.roll(track.points, -1) - np.roll(track.points, 1)
    offset = -wide * np.tanh(100 * here(track.curvature))
    points = here(track.points) + 1j * offset * here(heading / np.abs(heading))
    lap = np.floor((place - line) / track.length - 1e-9).clip(min=-1 if line else 0)
    return {
        "time": time - first,
        "speed": speed,
        "distance": place - line - lap * track.length,
        "lap": lap + 2,
        "steering": np.degrees(35 * here(track.curvature)),
        "lateral_accel": speed**2 * here(track.curvature),
        "lateral_offset": offset,
        "x": points.real,
        "y": points.imag,
        **dict(zip(GPS, degrees(points), strict=True)),
    }


def as_csv(channels, *names):
    names = ("time", *names)
    rows = [",".join(f"{name} [{UNITS[name]}]" if name in UNITS else name for name in names)]
    rows += [
        ",".join(f"{value:.8f}" for value in row).replace("nan", "")
        for row in np.column_stack([channels[name] for name in names])
    ]
    return "\n".join(rows).encode()


def as_json(channels, *names, **rest):
    names = ("time", *names)
    body = {"channels": {n: channels[n].tolist() for n in names}, "units": {n: UNITS[n] for n in names}}
    return orjson.dumps(body | rest)


def without(channels, start, end):
    """With no rows between two moments."""
    keep = (channels["time"] <= start) | (channels["time"] >= end)
    return {name: values[keep] for name, values in channels.items()}


def read(data, layout=None, **settings):
    return Racing().read(data, RACING, ContextSettings(**settings), layout, ReadOptions())


def survey(*readings, previous=None, **settings):
    sketches = [reading.sketch for reading in readings]
    return Racing().survey(sketches, RACING, ContextSettings(**settings), previous)


def slowed(speeds, start, end, speed, step=1.5):
    """A lap that brakes to `speed`, holds it between two places and speeds up again."""
    metres = np.arange(len(speeds)) * step
    outside = np.maximum(np.maximum(start - metres, metres - end), 0)
    return np.minimum(speeds, np.sqrt(speed**2 + 16 * outside))


def counted(reading):
    return [trial for trial in reading.trials if trial.skipped is None]


def lap_times(reading):
    return [trial.metrics["duration"] for trial in counted(reading)]


def reasons(reading):
    """The first words of why each whole lap is skipped; None for one that counts."""
    return [trial.skipped and trial.skipped.split(":")[0] for trial in reading.trials if trial.aligned]


TRACK = circuit()
FAST = TRACK.speeds()
NOVICE = TRACK.speeds(grip=6.0, braking=2.5, top=35.0)
