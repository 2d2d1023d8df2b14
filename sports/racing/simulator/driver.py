"""How a driver's subskills, habits and form shape one lap.

Every mechanism is written as what a flawless driver does, less a multiple of one subskill's `shortfall`.
Random draws never depend on skill, so a lap can be driven again with one subskill changed.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from sports.racing.simulator.car import Car, Demands
from sports.racing.simulator.circuit import STEP, Circuit, geometry
from sports.racing.simulator.conditions import prepared, puddles, wetness
from sports.racing.simulator.faults import Faults
from sports.signals import Points
from sports.simulator import SimulatedPerson
from sports.spec import Conditions
from sports.trial import Array, Channels

_ON_TRACK = ("vehicle_handling", "gaze_control", "know_how", "control_inputs", "perceptual_ability")
_SHARED_FORM = 0.1  # standard deviations of skill, from lap to lap
_OWN_FORM = 0.2
_CORNER = 60.0  # m: what changes over this reach differs from one corner to the next
_CHASSIS_LAG = 4.0  # m over which the car answers a pedal
_EYE_HEIGHT = 1.1  # m
_WET_MISJUDGING = 0.5  # how much more the grip used varies from lap to lap in the wet

# What a shortfall of 1 costs. The other numbers below are sizes of habit and noise, and reaches in metres.
_GRIP_UNUSED = 0.07  # vehicle_handling: share of the tyres' grip
_BLENDING_LOST = 0.12  # vehicle_handling: of the friction circle's exponent
_GAZE_SHORTENING = 0.45  # gaze_control: log of the time looked ahead
_HELD_BACK = 0.09  # gaze_control: share of grip, in the fastest corners
_TIMIDITY = 0.14  # know_how: share of the way from the racing line to the timid one
_PAUSE = 0.25  # know_how: s between brake and throttle
_LIFTING = 0.5  # control_inputs: depth of a typical lift
_UNSETTLING = 0.02  # control_inputs: share of grip
_SAWING = 3.5  # control_inputs: degrees at the wheel
_BRAKING_UNUSED = 0.26  # perceptual_ability: log of the deceleration
_MARGIN = 13.0  # perceptual_ability: m


def shortfall(skill: Array) -> Array:
    """1 for the average driver, 2.2 two standard deviations below and 0.33 two above: gains diminish."""
    return np.asarray(4 / (1 + 3 * np.exp(0.65 * skill)))


class Driver:
    """One person on one lap."""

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
        """The true channels at each point of the circuit. `distance` holds the length of each step."""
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
        gaze_yaw, gaze_pitch = self._look(path, speed)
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
        """Know-how uses the track's width. Eyes that stay near the bonnet let the car wander."""
        racing, timid = self._circuit.racing_line, self._circuit.timid_line
        timidity = np.maximum(_TIMIDITY * self._know_how * self._habit(0.08) + self._faults.timidity(), 0)
        line = racing + timidity * (timid - racing)
        late_apex = 2.0 * self._style.standard_normal() + 2.0 * self._noise(_CORNER)
        drift = gaussian_filter1d(line, 30.0 / STEP, order=1, mode="wrap") / STEP
        wander = (0.2 + 0.15 * self._gaze) * self._noise(35.0) + 0.25 * self._quirk(_CORNER)
        return np.asarray(line - late_apex * drift + wander)

    def _demands(self, curvature: Array) -> Demands:
        bend = gaussian_filter1d(np.abs(curvature), 20.0 / STEP, mode="wrap")
        # A fast corner opens beyond where a short gaze reaches, so the driver holds something back.
        unseen = _HELD_BACK * self._gaze * np.exp(-bend * 70.0)
        unsettled = _UNSETTLING * self._inputs
        mistakes = 0.15 * expit(4 * (self._noise(_CORNER) - 2.6))
        scatter = (0.022 + 0.008 * self._handling) * self._misjudging
        by_corner = 0.015 * self._quirk(_CORNER) + scatter * self._noise(_CORNER)
        cornering = (1 - _GRIP_UNUSED * self._handling) * np.exp(by_corner - unseen - unsettled - mistakes)

        scatter = (0.05 + 0.02 * self._perception) * self._misjudging
        by_zone = 0.04 * self._quirk(_CORNER) + scatter * self._noise(_CORNER)
        braking = 0.97 * self._habit(0.03) * np.exp(by_zone - _BRAKING_UNUSED * self._perception)

        # A clumsy foot gives throttle and takes it back while the car is still turning.
        exiting = np.tanh((120.0 * self._circuit.ahead(bend, -40.0)) ** 2)
        lifts = np.tanh(_LIFTING * self._inputs * self._habit(0.12) * np.maximum(self._noise(9.0), 0))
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
        """Someone unsure of the distance leaves a margin, and is down to the corner's speed too soon."""
        return np.asarray((1.0 + _MARGIN * self._perception) * np.exp(0.4 * self._noise(_CORNER)))

    def _balance(self) -> Array:
        """Lock as a multiple of the usual: more while the front slides, less while the rear does."""
        return np.asarray(self._habit(0.06) * np.exp(0.12 * self._noise(25.0)))

    def _corrections(self, lateral_accel: Array) -> Array:
        """Degrees of sawing at the wheel, most of it under load."""
        size = (3.0 + _SAWING * self._inputs) * self._habit(0.1)
        return np.asarray(size * (0.25 + np.abs(lateral_accel) / self._car.grip) * self._noise(3.0))

    def _look(self, path: Points, speed: Array) -> tuple[Array, Array]:
        """The direction of a point some seconds up the road, in degrees, with glances away from it."""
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
        """A factor near 1 that this person always has."""
        return float(np.exp(spread * self._style.standard_normal()))

    def _quirk(self, reach: float) -> Array:
        return self._circuit.field(self._local, reach)

    def _noise(self, reach: float) -> Array:
        return self._circuit.field(self._rng, reach)
