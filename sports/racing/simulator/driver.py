"""Simulates how a driver's subskills, habits, faults and form shape one lap.

`Driver` chooses a line and makes demands on the car, `physics` turns them into speeds, and `cohort` logs the
result. Each effect is what a perfect driver does, less a multiple of one subskill's `shortfall`. Random draws
never depend on skill, so the same lap can be driven again with one subskill changed.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import scipy
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from sports.racing.simulator.physics import (
    CARS,
    STEP,
    Car,
    Circuit,
    Demands,
    circuit_named,
    geometry,
    prepared,
    puddles,
    wetness,
)
from sports.signals import Array, Channels, Indexes, Points
from sports.simulator import PlantedFault, SimulatedPerson
from sports.spec import Conditions

CAUSES = ("early_brake", "soft_brake", "slow_apex", "late_throttle", "coasting")
OVER_THE_LIMIT = ("overshoot", "slide")
TWO_STAGE = "two_stage_braking"
HABITS = ("lifting", "narrow_line")  # exaggerations of what every driver does a little
WEAK_CORNER = "weak_corner"  # no one cause: every subskill is lower there

# The effect of each kind of fault at size 1.
_WEAKNESS = 2.0  # standard deviations of every subskill
_EARLY_BRAKE = 30.0  # m sooner, as hard as ever, and so down to the corner's speed too soon
_SOFT_BRAKE = 0.6  # log of the deceleration, which takes an earlier start
_SLOW_APEX = 0.18  # log of the sideways grip used
_LATE_THROTTLE = 1.0  # s for which the speed is only held, from where they would have driven out
_COASTING = 2.5  # s on neither pedal before braking
_OVERSHOOT = 20.0  # m past the last brake point from which the corner can be made
_EAGER_THROTTLE = 0.8  # s too soon, which breaks the rear tyres loose
_RELEASE = 0.8  # s off the brake between its two applications
_THROTTLE_WITHHELD = 0.3  # of the throttle, held back on the way out
_NARROW_LINE = 0.3  # of the way from the racing line to the timid one

_ROOM = 70.0  # m: a car that turns in this much too late has to turn twice as tightly
_TURNING = np.array([-1, -0.6, 0.6, 1])  # of the reach about the apex: where turning late sets in and ends
_REACH = 40  # points of the circuit
_RUNNING_WIDE = 0.1  # m to the outside, for each metre too deep
_SLIDING = 0.9  # s that a slide of size 1 lasts
_SCRUB = 3.0  # m/s^2 of slowing while the tyres slide
_OPPOSITE_LOCK = 70.0  # degrees that catch a slide of size 1
_OVERDRIVING = 0.05  # of the tyres' grip: asking for this much more than they have is a slide of size 1
_SLOWING = 5.0  # m/s that a bend must cost to be a corner
_PICKED_UP = 1.02  # times the slowest speed: the car is on its way out
_BLUR = 9.0  # m over which a fault sets in


@dataclass(frozen=True)
class Corner:
    """A corner's positions in metres from the start line. It starts on the straight before it, and ends where
    the next corner starts.
    """

    start: float
    apex: float
    end: float


@lru_cache(maxsize=32)
def _corner_points(name: str) -> Indexes:
    """Return the indexes [corners, 3] of each corner's start, apex and end, from a perfect dry lap.

    A corner that spans the start line has indexes below 0 or past the last point.
    """
    circuit, car = circuit_named(name), CARS["sports"]
    lengths, curvature = geometry(circuit.centre + circuit.racing_line * circuit.left)
    count, ones = len(lengths), np.ones(len(lengths))
    grip = car.grip * ones
    demands = Demands(grip, grip, grip, ones, blending=2 * ones, pause=0 * ones, squeeze=0.7, drag=1.0)
    ceiling = car.braking_ceiling(lengths, curvature, demands)
    speed = np.tile(np.sqrt(car.squared_speeds(lengths, curvature, ceiling, demands)), 4)
    apexes = scipy.signal.find_peaks(-speed, prominence=_SLOWING)[0]
    starts = [a + speed[a:b].argmax() // 2 for a, b in pairwise(apexes)]
    marks = np.column_stack([starts[:-1], apexes[1:-1], starts[1:]]) - count
    return np.asarray(marks[(marks[:, 1] >= 0) & (marks[:, 1] < count)])


def corners_of(name: str) -> list[Corner]:
    circuit = circuit_named(name)
    lengths, _ = geometry(circuit.centre + circuit.racing_line * circuit.left)
    along = np.cumsum(lengths) - lengths
    return [Corner(*along[marks % len(along)].tolist()) for marks in _corner_points(name)]


@dataclass(frozen=True)
class Slides:
    """The effects of the car's slides at each point of the lap."""

    scrub: Array  # m/s^2 of slowing that comes from the tyres and not from the brakes
    catching: Array  # 0 to 1: how far the wheel has gone from its usual angle to the opposite lock
    opposite_lock: Array  # degrees


class Faults:
    """Applies one driver's faults to their line, braking and throttle on one circuit."""

    def __init__(self, faults: Sequence[PlantedFault], circuit: Circuit) -> None:
        known = {*CAUSES, *OVER_THE_LIMIT, *HABITS, TWO_STAGE, WEAK_CORNER}
        if unknown := {fault.cause for fault in faults} - known:
            raise ValueError(f"A driver cannot have the fault {min(unknown)}.")
        self._count = len(circuit.centre)
        self._corners: dict[tuple[int, int, int], defaultdict[str, float]] = {}
        for fault in faults:
            start, apex, end = _corner_points(circuit.name)[fault.place].tolist()
            self._corners.setdefault((start, apex, end), defaultdict(float))[fault.cause] += fault.size

    def __bool__(self) -> bool:
        return bool(self._corners)

    def weakness(self) -> Array:
        """Return how much a weak-corner fault lowers all subskills at each point, in standard deviations."""
        return _WEAKNESS * self._sizes(WEAK_CORNER)

    def timidity(self) -> Array:
        """Return how far a narrow-line fault moves the driver off the racing line at each point.

        The value is a fraction of the way from the racing line to a cautious line that uses less of the road.
        """
        return _NARROW_LINE * self._sizes("narrow_line")

    def margin(self, usual: Array) -> Array:
        """Return the metres by which the driver brakes sooner than they must: below 0 in an overshoot."""
        overshoot = self._sizes("overshoot")
        kept = usual * (1 - self._sizes("overshoot", whole=True))
        return np.asarray(kept + _EARLY_BRAKE * self._sizes("early_brake") - _OVERSHOOT * overshoot)

    def overshot(self, margin: Array, curvature: Array) -> tuple[Array, Array]:
        """Return the path's curvature, and the metres that it runs wide to the left, after braking too late.

        Only the corners in which the braking `margin` is below 0 are changed. A car that is still too fast at
        the turn-in point goes straight on. It turns later, and more tightly because less road is left, so it
        is slowest after the usual apex and slower than usual there.
        """
        points, wide = np.arange(self._count, dtype=float), np.zeros(self._count)
        for start, apex, end in self._corners:
            if (depth := -margin[apex % self._count]) > 0:
                from_apex = (points - apex + self._count / 2) % self._count - self._count / 2
                here = np.interp(from_apex, _TURNING * min(apex - start, end - apex, _REACH), [0, 1, 1, 0])
                outward = -np.sign(curvature[apex % self._count])
                later = np.interp(points - here * depth / STEP, points, curvature, period=self._count)
                curvature = later * (1 + here * depth / _ROOM)
                wide += outward * _RUNNING_WIDE * depth * np.exp(-0.5 * (from_apex * STEP / 30.0) ** 2)
        return curvature, wide

    def on_demands(self, demands: Demands) -> Demands:
        """Return `demands`, the shares of grip and throttle that the driver uses, adjusted for the faults."""
        braking = demands.braking * np.exp(-_SOFT_BRAKE * self._sizes("soft_brake"))
        sooner = np.minimum(self._sizes("late_throttle"), 0) * _LATE_THROTTLE
        return replace(
            demands,
            braking=np.minimum(braking, demands.traction),
            cornering=demands.cornering * np.exp(-_SLOW_APEX * self._sizes("slow_apex")),
            throttle=np.clip(demands.throttle - _THROTTLE_WITHHELD * self._sizes("lifting"), 0, 1),
            pause=np.maximum(demands.pause + sooner, 0),
        )

    def on_pedals(self, squared: Array, ceiling: Array, demands: Demands) -> tuple[Array, Demands, Slides]:
        """Apply the faults of pedal timing, and return the new speed ceiling, the new demands and any slides.

        `squared` holds the lap's squared speeds without these faults, from which their positions are found.
        """
        ceiling, throttle = ceiling.copy(), demands.throttle.copy()
        slides = Slides(*np.zeros((3, self._count)))
        for (start, apex, end), sizes in self._corners.items():
            near = np.arange((start + apex) // 2, (apex + end) // 2)
            slowest = near[squared[near % self._count].argmin()]
            brake = start + squared[np.arange(start, slowest) % self._count].argmax()
            leaving = np.arange(slowest, end) % self._count
            pick_up = leaving[(squared[leaving] > _PICKED_UP**2 * squared[leaving[0]]).argmax()]

            if sizes["coasting"] > 0:
                lift = max(brake - self._steps_covered(squared, brake, _COASTING * sizes["coasting"]), start)
                throttle[np.arange(lift, (brake + slowest) // 2) % self._count] = 0
            if sizes[TWO_STAGE] > 0:
                # The first application comes sooner by the distance for which the brake is then released.
                release = (2 * brake + slowest) // 3
                rolled = self._steps_covered(squared, release, _RELEASE * sizes[TWO_STAGE])
                before = np.arange(start, release)
                sooner = ceiling[np.minimum(before + rolled, release) % self._count]
                ceiling[before % self._count] = np.minimum(ceiling[before % self._count], sooner)
                throttle[np.arange(release - rolled, release) % self._count] = 0

            wait = _LATE_THROTTLE * sizes["late_throttle"] - _EAGER_THROTTLE * sizes["slide"]
            if wait > 0:
                held = (pick_up + np.arange(self._steps_covered(squared, pick_up, wait))) % self._count
                ceiling[held] = np.minimum(ceiling[held], squared[pick_up])
            slide = -wait / _EAGER_THROTTLE if sizes["slide"] > 0 else 0.0
            if sizes["slow_apex"] < 0:
                asked = (demands.cornering / demands.traction)[slowest % self._count]
                slide = max(slide, (asked - 1) / _OVERDRIVING)
            if slide > 0:
                self._slide(slide, pick_up, squared, ceiling, slides)
        return ceiling, replace(demands, throttle=throttle), slides

    def _slide(self, size: float, start: int, squared: Array, ceiling: Array, slides: Slides) -> None:
        """Simulate one slide that begins at the point `start`, by changing `ceiling` and `slides` in place.

        The sliding tyres slow the car, which lowers `ceiling`, the limit on its squared speed.
        """
        steps = np.arange(self._steps_covered(squared, start, _SLIDING * min(size, 2) ** 0.5) + 1)
        sliding, scrub = (start + steps) % self._count, _SCRUB * min(size, 1.5)
        slowed = np.maximum(squared[start] - 2 * scrub * STEP * steps, squared[start] / 4)
        ceiling[sliding] = np.minimum(ceiling[sliding], slowed)
        slides.scrub[sliding] = scrub
        slides.catching[sliding] = min(2 * size, 1) * np.sin(np.pi * (steps + 0.5) / len(steps)) ** 0.5
        slides.opposite_lock[sliding] = _OPPOSITE_LOCK * size

    def _steps_covered(self, squared: Array, at: int, seconds: float) -> int:
        return int(np.sqrt(squared[at % self._count]) * seconds / STEP)

    def _sizes(self, cause: str, whole: bool = False) -> Array:
        """Return a fault's size at each point of the circuit. With `whole`, any positive size is 1."""
        sizes = np.zeros(self._count)
        for (start, _, end), corner in self._corners.items():
            sizes[np.arange(start, end) % self._count] += corner[cause] > 0 if whole else corner[cause]
        return np.asarray(gaussian_filter1d(sizes, _BLUR / STEP, mode="wrap")) if sizes.any() else sizes


_ON_TRACK = ("vehicle_handling", "gaze_control", "know_how", "control_inputs", "perceptual_ability")
_SHARED_FORM = 0.1  # standard deviations of skill, from lap to lap
_OWN_FORM = 0.2
_CORNER = 60.0  # m: noise that is smooth over this length differs from one corner to the next
_CHASSIS_LAG = 4.0  # m over which the car answers a pedal
_EYE_HEIGHT = 1.1  # m
_WET_MISJUDGING = 0.5  # how much more the grip used varies from lap to lap in the wet

# The cost of a shortfall of 1, by subskill. The literals in `Driver` are the standard deviations of habits
# and noise, and the lengths in metres over which noise is smooth.
_GRIP_UNUSED = 0.07  # vehicle_handling: share of the tyres' grip
_BLENDING_LOST = 0.12  # vehicle_handling: of the friction circle's exponent
_GAZE_SHORTENING = 0.45  # gaze_control: log of the time looked ahead
_HELD_BACK = 0.09  # gaze_control: share of grip, in the fastest corners
_TIMIDITY = 0.14  # know_how: share of the way from the racing line to the timid one
_PAUSE = 0.25  # know_how: s between brake and throttle
_LIFT_DEPTH = 0.5  # control_inputs: depth of a typical lift
_UNSETTLING = 0.02  # control_inputs: share of grip
_SAWING = 3.5  # control_inputs: degrees at the wheel
_BRAKING_UNUSED = 0.26  # perceptual_ability: log of the deceleration
_MARGIN = 13.0  # perceptual_ability: m


def shortfall(skill: Array) -> Array:
    """Convert a skill in standard deviations to the size of the driver's errors, with diminishing returns.

    It is 1 for the average driver, 2.2 at two standard deviations below average, and 0.33 at two above.
    """
    return np.asarray(4 / (1 + 3 * np.exp(0.65 * skill)))


class Driver:
    """Drives one lap as one simulated person, with their form on that lap drawn at random."""

    def __init__(
        self,
        person: SimulatedPerson,
        circuit: Circuit,
        car: Car,
        conditions: Conditions,
        rng: np.random.Generator,
    ):
        self._faults = Faults(person.faults, circuit)
        weakness = self._faults.weakness()
        form = _SHARED_FORM * rng.standard_normal() + _OWN_FORM * rng.standard_normal(len(_ON_TRACK))
        self._handling, self._gaze, self._know_how, self._inputs, self._perception = (
            shortfall(person.skills[name] + today - weakness)
            for name, today in zip(_ON_TRACK, form, strict=True)
        )
        self._circuit = circuit
        self._car = prepared(car, conditions)
        self._grip = self._car.grip * puddles(circuit, conditions)
        self._misjudging = 1 + _WET_MISJUDGING * wetness(conditions)
        self._rng = rng
        self._style = np.random.default_rng(person.habits)  # habits that go with them to every circuit
        self._local = np.random.default_rng([person.habits, circuit.seed])  # and those in its corners

    def lap(self) -> Channels:
        """Return the noise-free channels at each point of the circuit. `distance` holds each
        step's length.
        """
        car, offset = self._car, self._line()
        path = self._circuit.centre + offset * self._circuit.left
        lengths, curvature = geometry(path)
        demands = self._faults.on_demands(self._demands(curvature))
        margin = self._faults.margin(self._margin())
        curvature, wide = self._faults.overshot(margin, curvature)
        offset, path = offset + wide, path + wide * self._circuit.left
        ceiling = car.braking_ceiling(lengths, curvature, demands)
        ceiling = np.minimum(ceiling, self._circuit.ahead(ceiling, np.maximum(margin, 0)))
        squared = car.squared_speeds(lengths, curvature, ceiling, demands)
        ceiling, demands, slides = self._faults.on_pedals(squared, ceiling, demands)
        if self._faults:
            squared = car.squared_speeds(lengths, curvature, ceiling, demands)
        squared = gaussian_filter1d(squared, _CHASSIS_LAG / STEP, mode="wrap")
        speed = np.sqrt(squared)
        acceleration = (np.roll(squared, -1) - np.roll(squared, 1)) / (2 * (lengths + np.roll(lengths, 1)))
        throttle, brake = car.pedals(speed, acceleration + slides.scrub, demands.drag)
        corrections = self._corrections(squared * curvature)
        gaze_yaw, gaze_pitch = self._gaze_angles(path, speed)
        brake = np.minimum(brake * 0.9 * self._habit(0.08), 1)
        lock = car.steering(speed, curvature) * self._balance()
        lock -= slides.catching * (lock + np.sign(lock) * slides.opposite_lock)
        return {
            "distance": lengths,
            "speed": speed,
            "throttle": 100 * throttle,
            "brake": 100 * brake,
            "steering": lock + corrections,
            # The car's inertia swallows most of a quick correction.
            "lateral_accel": squared * curvature + 0.06 * corrections,
            "longitudinal_accel": acceleration,
            "lateral_offset": offset,
            "x": path.real,
            "y": path.imag,
            "gaze_yaw": gaze_yaw,
            "gaze_pitch": gaze_pitch,
        }

    def _line(self) -> Array:
        """Return the driven line in metres left of the centre. Poor know-how narrows it, and poor gaze adds
        drift.
        """
        racing, timid = self._circuit.racing_line, self._circuit.timid_line
        timidity = np.maximum(_TIMIDITY * self._know_how * self._habit(0.08) + self._faults.timidity(), 0)
        line = racing + timidity * (timid - racing)
        late_apex = 2.0 * self._style.standard_normal() + 2.0 * self._noise(_CORNER)
        drift = gaussian_filter1d(line, 30.0 / STEP, order=1, mode="wrap") / STEP
        wander = (0.2 + 0.15 * self._gaze) * self._noise(35.0) + 0.25 * self._corner_habit(_CORNER)
        return np.asarray(line - late_apex * drift + wander)

    def _demands(self, curvature: Array) -> Demands:
        bend = gaussian_filter1d(np.abs(curvature), 20.0 / STEP, mode="wrap")
        # A fast corner opens beyond where a short gaze reaches, so the driver holds something back.
        unseen = _HELD_BACK * self._gaze * np.exp(-bend * 70.0)
        unsettled = _UNSETTLING * self._inputs
        mistakes = 0.15 * expit(4 * (self._noise(_CORNER) - 2.6))
        scatter = (0.022 + 0.008 * self._handling) * self._misjudging
        by_corner = 0.015 * self._corner_habit(_CORNER) + scatter * self._noise(_CORNER)
        cornering = (1 - _GRIP_UNUSED * self._handling) * np.exp(by_corner - unseen - unsettled - mistakes)

        scatter = (0.05 + 0.02 * self._perception) * self._misjudging
        by_zone = 0.04 * self._corner_habit(_CORNER) + scatter * self._noise(_CORNER)
        braking = 0.97 * self._habit(0.03) * np.exp(by_zone - _BRAKING_UNUSED * self._perception)

        # A clumsy foot gives throttle and takes it back while the car is still turning.
        exiting = np.tanh((120.0 * self._circuit.ahead(bend, -40.0)) ** 2)
        lifts = np.tanh(_LIFT_DEPTH * self._inputs * self._habit(0.12) * np.maximum(self._noise(9.0), 0))
        return Demands(
            traction=self._grip,
            cornering=self._grip * cornering * np.exp(0.008 * self._rng.standard_normal()),
            braking=self._grip * np.minimum(braking, 1),
            throttle=1 - exiting * lifts,
            blending=2 - _BLENDING_LOST * self._handling,
            pause=(0.05 + _PAUSE * self._know_how) * self._habit(0.12),
            squeeze=0.7 * self._habit(0.2),
            drag=float(np.exp(0.05 * self._rng.standard_normal())),
        )

    def _margin(self) -> Array:
        """Return the metres by which the driver brakes early at each point. It grows with poor perception."""
        return np.asarray((1.0 + _MARGIN * self._perception) * np.exp(0.4 * self._noise(_CORNER)))

    def _balance(self) -> Array:
        """Return a multiplier of the steering angle at each point: above 1 in understeer, below 1 in
        oversteer.
        """
        return np.asarray(self._habit(0.06) * np.exp(0.12 * self._noise(25.0)))

    def _corrections(self, lateral_accel: Array) -> Array:
        """Return the quick steering corrections in degrees, which are largest under cornering load."""
        size = (3.0 + _SAWING * self._inputs) * self._habit(0.1)
        return np.asarray(size * (0.25 + np.abs(lateral_accel) / self._car.grip) * self._noise(3.0))

    def _gaze_angles(self, path: Points, speed: Array) -> tuple[Array, Array]:
        """Return the gaze's yaw and pitch in degrees: toward a point some seconds ahead, with
        random glances.
        """
        seconds = (
            2.6 * np.exp(-_GAZE_SHORTENING * self._gaze + 0.15 * self._noise(_CORNER)) * self._habit(0.06)
        )
        reach = speed * seconds
        target = self._circuit.ahead(path.real, reach) + 1j * self._circuit.ahead(path.imag, reach)
        yaw = np.degrees(np.angle((target - path) / (np.roll(path, -1) - np.roll(path, 1))))
        pitch = -np.degrees(np.arctan2(_EYE_HEIGHT, reach))
        darting = (1.0 + 1.6 * self._gaze) * self._habit(0.1)
        yaw_bias, pitch_bias = self._style.standard_normal(2)  # how they sit
        return (
            yaw + yaw_bias + darting * self._noise(5.0),
            pitch + pitch_bias + 0.5 * darting * self._noise(5.0),
        )

    def _habit(self, spread: float) -> float:
        """Draw the next of this person's habits: a multiplier near 1 that is the same on all of
        their laps.
        """
        return float(np.exp(spread * self._style.standard_normal()))

    def _corner_habit(self, reach: float) -> Array:
        """Draw smooth noise around the lap that is the same on all of this person's laps of this circuit."""
        return self._circuit.field(self._local, reach)

    def _noise(self, reach: float) -> Array:
        """Draw smooth noise around the lap that differs from lap to lap."""
        return self._circuit.field(self._rng, reach)
