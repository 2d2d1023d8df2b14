"""Computes how fast each body segment moves through a whole recording, from markers or from sensors.

Markers first become a skeleton: the joints that a swing needs, in metres, checked against each other. An
impossible movement is repaired, becomes a gap or refuses the file, and every repair is reported. Samples are
then put on an even time grid, low-pass filtered (more strongly where they are noisy) and differentiated. The
result does not depend on the laboratory's axes. `swings` finds the swings in it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import scipy
from scipy.ndimage import uniform_filter1d

from sports import InputError, TooLargeError
from sports.formats.decoding import listing
from sports.formats.log import Column, Term, Vocabulary
from sports.formats.markers import cleaning
from sports.formats.markers.capture import (
    MARKERS,
    SIDES,
    SUBJECT,
    Capture,
    find_joints,
    joint_paths,
    recognised_markers,
    thigh_length,
    unit_from_thigh,
)
from sports.formats.markers.cleaning import (
    BONES,
    GIRDLES,
    HOW_TO_STATE_UNIT,
    MAX_CUTOFF,
    MAX_GAP,
    MIN_FRAMES,
    SWAPPED,
    cutoff_for,
    find_freezes,
    lengths,
    low_pass,
    noise_level,
)
from sports.signals import Array, Channels, Mask, Series, compatible, convert, median, runs
from sports.spec import DomainSpec
from sports.trial import ReadOptions, RecognisedColumn, Recording

JOINTS = tuple(f"{side}_{joint}" for joint in ("hip", "knee", "shoulder", "elbow", "wrist") for side in SIDES)

BAT = "bat"
BAT_NAMES = re.compile(r"(?<![a-z])bat(?!ter)|barrel|^marker_?\d+$", re.IGNORECASE)
BAT_REACH = (0.35, 1.1)  # the range of a bat marker's distance from the hands, in metres
BAT_PLAY = 0.25  # m. A marker whose distance from the hands varies more is not on the bat

MIN_RATE = 30  # Hz
# The longest interpolated gap in the hands or the bat, in seconds. A spline across 0.1 s can miss a tenth of
# their peak speed.
MAX_QUICK_GAP = 0.06
MIN_DEPTH = 0.02  # a pose is two-dimensional if its movement in depth is below this fraction of the rest
MAX_STRETCH = 0.45  # the largest possible change in a bone's length beyond noise, as a fraction
SKIN_PLAY = 0.1  # the fraction by which skin movement can change a bone's measured length
LEAST_TURNING = 60.0  # a body segment that turns this fast, in deg/s, cannot stop within one frame
LEAST_MOVING = 0.3  # a joint that moves this fast, in m/s, cannot stop within one frame
UPRIGHT = 0.8  # an axis counts as vertical if its cosine with the body exceeds this

STRETCHED = "Places that the body's own size rules out were read as gaps"
FROZEN = "Frames in which tracking froze were read as gaps"
JUMPED = "Jumps were taken out, so that they do not count as speed"
BRIDGED = "Short gaps were bridged"
TWO_DIMENSIONAL = (
    "The pose is two-dimensional: {}. How fast the body turns cannot be measured without depth. Send 3D "
    "keypoints, such as MediaPipe's world landmarks, or points triangulated from two cameras."
)


@dataclass(frozen=True)
class Skeleton:
    time: Array
    joints: Channels  # every one of JOINTS, and the bat if there is one: [frames, 3] in metres
    noise: dict[str, float]  # each joint's standard deviation in each coordinate, in metres
    columns: list[RecognisedColumn]
    ignored: list[str]
    notes: list[str]


@dataclass
class Repairs:
    """A log of repaired tracking faults: which joints or sensors had each fault, and when it first arose."""

    found: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, fault: str, source: str, moments: Array) -> None:
        if len(moments):
            self.found[fault][source] = min(moments[0], self.found[fault].get(source, np.inf))

    def add_short_gaps(self, source: str, seen: Array, frame: float) -> None:
        waits = np.diff(seen)
        self.add(BRIDGED, source, seen[:-1][(waits > 1.75 * frame) & (waits <= longest_step(source, frame))])

    def notes(self) -> list[str]:
        return [
            f"{fault}, in {listing(list(sources))} (first at {min(sources.values()):.2f} s)."
            for fault, sources in self.found.items()
        ]


def longest_step(source: str, frame: float) -> float:
    """Return the longest interval, in seconds, that may be interpolated in this joint's or sensor's data."""
    is_quick = any(word in source for word in ("wrist", "hand", BAT))
    return (MAX_QUICK_GAP if is_quick else MAX_GAP) + 1.5 * frame


def check_frames(time: Array, remarks: str = "") -> None:
    """Raise InputError if a recording has too few frames, or too low a frame rate, to measure a swing."""
    if len(time) < MIN_FRAMES:
        raise InputError(f"The recording has only {len(time)} frames. Upload a whole swing.")
    if (step := median(np.diff(time))) * MIN_RATE > 1.05:
        raise InputError(
            f"The recording has {1 / step:.3g} frames a second, and a swing needs at least {MIN_RATE}. "
            f"{remarks}Export it at its full rate, with time in seconds, or state its true rate with rate=HZ."
        )


def skeleton_of(capture: Capture, options: ReadOptions) -> Skeleton:
    """Extract the joints that a swing needs from a motion capture, in metres and with faults repaired.

    Raises InputError if a joint is missing or the data cannot show a swing.
    """
    if unknown := sorted(set(options.columns) - {*JOINTS, BAT, SUBJECT, "time"}):
        raise InputError(
            f"A marker cannot be mapped to {unknown[0]}. Map to {', '.join(JOINTS)}, {BAT} or {SUBJECT}."
        )
    sources = find_joints(capture, [*JOINTS, *{BAT} & options.columns.keys()], options.columns)
    if missing := [joint for joint in JOINTS if joint not in sources]:
        listed = ", ".join(f"{j} ({j[0].upper()}{j.split('_')[1].title()})" for j in missing)
        raise InputError(
            f"A swing needs markers that are missing or empty: {listed}. Export them, or if they have other "
            f"names, map each in columns, such as {missing[0]} to its name in the file."
        )
    joints = joint_paths(capture, sources)
    check_frames(capture.time)
    _check_depth(joints)
    if not (stated := options.units.get(MARKERS, capture.unit)):
        cleaning.check_not_in_picture(joints)
    correction, notes = cleaning.scale_correction(joints)
    thigh = thigh_length({joint: path @ correction for joint, path in joints.items()})
    unit = _unit(thigh, stated)
    if not stated:
        notes.append(f"The file states no unit. The thigh's length shows that it is {unit}.")
    metres = float(convert(np.ones(1), unit, "m")[0])
    if BAT not in joints and (bat := _find_bat(capture.markers, joints, metres)):
        sources[BAT], joints[BAT] = [bat], capture.markers[bat]
    if np.nansum(np.abs(joints["left_hip"] + joints["right_hip"])) < 0.02 * thigh * len(capture.time):
        notes.append("The pose is centred on the hips, so hand speed leaves out the body's own travel.")

    timing = cleaning.frame_timing(capture.time, joints)
    check_frames(timing.time, "".join(f"{note} " for note in timing.notes))
    joints = {joint: path[timing.frames] @ (metres * correction) for joint, path in joints.items()}
    noise = _noise_levels(timing.time, joints)
    repairs = _repair(timing.time, joints, noise)
    used = {name for names in sources.values() for name in names}
    ignored = [name for name in capture.markers if name not in used]
    notes = [*notes, *timing.notes, *repairs.notes()]
    return Skeleton(timing.time, joints, noise, recognised_markers(sources, unit), ignored, notes)


def _unit(thigh: float, stated: str | None) -> str:
    """Return the markers' unit of length, `stated` or inferred. It must give the thigh a human size."""
    if stated and not compatible(stated, "m"):
        raise InputError(
            f"The markers are in {stated[:40]}, which is no unit of length. Send them in metres."
        )
    if unit := unit_from_thigh(thigh, [stated]) if stated else unit_from_thigh(thigh):
        return unit
    raise InputError(
        f"The thigh is {thigh:.3g} {stated or 'units'} long, which fits no person. Check the hip and knee "
        f"markers, or state their true unit {HOW_TO_STATE_UNIT}."
    )


def _find_bat(markers: Channels, joints: Channels, metres: float) -> str | None:
    """Return the name of the marker at the far end of the bat, or None if the capture has no bat marker."""
    hands = (joints["left_wrist"] + joints["right_wrist"]) / 2
    reach = {}
    for name in filter(BAT_NAMES.search, markers):
        if np.isfinite(distances := lengths(markers[name] - hands) * metres).any():
            near, middle, far = np.nanpercentile(distances, [25, 50, 75])
            if BAT_REACH[0] <= middle <= BAT_REACH[1] and far - near < BAT_PLAY:
                reach[name] = middle
    return max(reach, key=reach.__getitem__, default=None)


def _check_depth(joints: Channels) -> None:
    """Raise InputError if a pose is effectively two-dimensional, as keypoints from a single camera are."""
    if joints["left_hip"].shape[1] < 3:
        raise InputError(TWO_DIMENSIONAL.format("its keypoints have only x and y"))
    moves = np.concatenate([path - np.nanmean(path, axis=0) for path in joints.values()])
    seen = moves[np.isfinite(moves[:, 0])]
    variances, directions = np.linalg.eigh(seen.T @ seen / len(seen))
    # Noise is no depth, as long as there is clear movement in the other directions.
    noise = min(2 * noise_level(moves @ directions[:, 0]) ** 2, variances[1] / 10)
    if variances[0] - noise < MIN_DEPTH**2 * variances[1]:
        raise InputError(TWO_DIMENSIONAL.format("no marker's depth ever changes"))


def _noise_levels(time: Array, joints: Channels) -> dict[str, float]:
    """Estimate each joint's position noise, from its own path and from the fluctuation of bone lengths.

    Bone lengths reveal noise that the pose estimator has smoothed, which a path alone does not show.
    """
    lag = max(round(0.06 / median(np.diff(time))), 1)
    flicker = [noise_level(lengths(joints[end] - joints[start]), lag) for end, start in BONES]
    return {
        joint: max(noise_level(path), median(np.array(flicker)) / 2**0.5) for joint, path in joints.items()
    }


def _repair(time: Array, joints: Channels, noise: dict[str, float]) -> Repairs:
    """Repair joint paths in place: undo swaps and jumps, and turn freezes and impossible poses into gaps."""
    repairs = Repairs()

    def blank(fault: str, frames: Mask, *names: str) -> None:
        for name in names if frames.any() else ():
            repairs.add(fault, name, time[frames])
            joints[name][frames] = np.nan

    def line(pair: str) -> Array:
        return joints[f"left_{pair}"] - joints[f"right_{pair}"]

    def stretch(end: str, start: str) -> Array:
        """Return a bone's error in length beyond noise, in each frame, as a fraction of its usual length."""
        sizes = lengths(joints[end] - joints[start])
        usual, slack = (
            median(np.append(sizes[np.isfinite(sizes)], 1e-9)),
            3 * np.hypot(noise[end], noise[start]),
        )
        return np.asarray((sizes - sizes.clip(usual - slack, usual + slack)) / usual)

    for ends in GIRDLES.values():
        blank(STRETCHED, _collapsed(time, stretch(*ends)), *ends)
    for pair, swapped in cleaning.undo_swaps(time, joints).items():
        repairs.add(SWAPPED, f"the {pair}s", time[swapped])
    up = _vertical(joints)
    for pair, ends in GIRDLES.items():
        blank(FROZEN, cleaning.find_freezes(time, _turns(line(pair), up), LEAST_TURNING), *ends)
    for joint, path in joints.items():
        blank(FROZEN, cleaning.find_freezes(time, np.diff(path, axis=0), LEAST_MOVING), joint)
        joints[joint], jumped = cleaning.without_jumps(time, path)
        repairs.add(JUMPED, joint, time[jumped])
    for ends in GIRDLES.values():
        blank(STRETCHED, np.abs(stretch(*ends)) > MAX_STRETCH, *ends)
    for end, start in BONES:
        blank(STRETCHED, np.abs(stretch(end, start)) > MAX_STRETCH, end)
    for joint, path in joints.items():
        repairs.add_short_gaps(joint, time[np.isfinite(path[:, 0])], median(np.diff(time)))
    return repairs


def _collapsed(time: Array, stretch: Array) -> Mask:
    """Mark the frames in which the hips or shoulders are impossibly narrow, and the frames around them.

    `stretch` is the width's error as a fraction of the usual width, and a width that is short by over
    `MAX_STRETCH` is impossible. That happens when a pose estimator swaps left and right and then smooths the
    result.
    """
    impossible, collapsed = stretch < -MAX_STRETCH, stretch < -MAX_STRETCH
    for run in runs(stretch < -SKIN_PLAY) if impossible.any() else ():
        if 0 < impossible[run].sum() < run.stop - run.start:
            start, end = np.searchsorted(time, time[run][[0, -1]] + np.array([-MAX_GAP, MAX_GAP]) / 2)
            collapsed[start:end] = True
    return collapsed


def _vertical(joints: Channels) -> Array:
    """Return the up direction: the coordinate axis along the body, or the body's mean axis if none is."""
    body = np.nansum(sum(joints[f"{side}_shoulder"] - joints[f"{side}_knee"] for side in SIDES), axis=0)
    body /= lengths(body)
    return np.asarray(np.eye(3)[np.abs(body).argmax()] if np.abs(body).max() > UPRIGHT else body)


def _turns(line: Array, up: Array) -> Array:
    """Return the rotation in degrees, from each frame to the next, of the vector `line` about `up`."""
    level = line - np.outer(line @ up, up)
    sine, cosine = np.cross(level[:-1], level[1:]) @ up, np.sum(level[:-1] * level[1:], axis=1)
    return np.asarray(np.degrees(np.arctan2(sine, cosine)))


WORKING_RATE = 240  # slower recordings are interpolated to this rate in Hz, so that filters act alike
MAX_POINTS = 500_000
BAT_CUTOFF = 30.0  # Hz. The bat turns several times faster than the body
AXIS_SECONDS = 0.6
MAX_BEHIND = 0.05  # m. Hands farther behind the chest than this, on average, mean mirrored coordinates
GRIP = 0.35  # m. Wrists closer than this hold one bat
REPLICAS = 8
# The vectors whose speeds are measured: each is the first joint's position, less the second's if it has one.
VECTORS = {
    "pelvis": ("left_hip", "right_hip"),
    "torso": ("left_shoulder", "right_shoulder"),
    **{f"{side}_thigh": (f"{side}_knee", f"{side}_hip") for side in SIDES},
    **{f"{side}_arm": (f"{side}_elbow", f"{side}_shoulder") for side in SIDES},
    **{f"{side}_hand": (f"{side}_wrist",) for side in SIDES},
    BAT: (BAT,),
}


@dataclass(frozen=True)
class TimeGrid:
    """An evenly spaced time axis for a recording: its frames, plus points between them if its rate is low."""

    time: Array
    rate: float
    per_frame: int

    @classmethod
    def covering(cls, frames: Array) -> "TimeGrid":
        check_frames(frames)
        step, span = median(np.diff(frames)), float(frames[-1] - frames[0])
        per_frame = int(np.ceil(0.99 * WORKING_RATE * step))
        if span * per_frame > MAX_POINTS * step:
            raise TooLargeError(
                f"The recording is too long: at its rate the limit is {MAX_POINTS * step / per_frame:.0f} s. "
                "Split it into shorter ones."
            )
        steps = round(span / step) * per_frame
        return cls(np.linspace(frames[0], frames[-1], steps + 1), steps / span, per_frame)

    def low_passed(self, time: Array, signals: Channels) -> Channels:
        """Resample signals onto this grid and low-pass filter them. Long gaps become NaN."""
        # Signals with the same gaps and cutoff are filtered together, which is several times faster.
        alike = defaultdict(list)
        for name, values in signals.items():
            seen = np.isfinite(values).reshape(len(time), -1).all(axis=1)
            breaks = np.flatnonzero(np.diff(time[seen]) > longest_step(name, self.per_frame / self.rate)) + 1
            cutoff = BAT_CUTOFF if name.startswith(BAT) else MAX_CUTOFF
            alike[seen.tobytes(), tuple(breaks.tolist()), cutoff].append(name)
        filtered: Channels = {}
        for (pattern, starts, cutoff), names in alike.items():
            seen = np.frombuffer(pattern, bool)
            even = self._interpolated(time[seen], np.stack([signals[n][seen] for n in names], axis=1), starts)
            filtered.update(zip(names, low_pass(even, self.rate, cutoff).swapaxes(0, 1), strict=True))
        return {name: filtered[name] for name in signals}

    def _interpolated(self, time: Array, values: Array, breaks: tuple[int, ...]) -> Array:
        result, slack = np.full((len(self.time), *values.shape[1:]), np.nan), 0.5 / self.rate
        for when, stretch in zip(np.split(time, breaks), np.split(values, breaks), strict=True):
            if len(when) >= MIN_FRAMES:
                inside = slice(*np.searchsorted(self.time, [when[0] - slack, when[-1] + slack]))
                result[inside] = scipy.interpolate.CubicSpline(when, stretch)(self.time[inside])
        return result

    def slope(self, values: Array) -> Array:
        return np.asarray(np.gradient(values, axis=0) * self.rate)

    def moving_mean(self, values: Array, seconds: float) -> Array:
        """Return the mean of the samples that were seen within a window around each point."""
        width = 2 * round(seconds * self.rate / 2) + 1
        total = uniform_filter1d(np.nan_to_num(values), width, axis=0, mode="constant")
        share = uniform_filter1d(np.isfinite(values).astype(float), width, axis=0, mode="constant")
        return np.asarray(total / np.where(share > 0.5 / width, share, np.nan))


@dataclass(frozen=True)
class Motion:
    """The body segments' speeds over a whole recording. Rotation is positive for a right-handed swing."""

    grid: TimeGrid
    channels: Channels
    """The speed channels that do not depend on whether the hitter is left- or right-handed."""
    sources: Channels
    """The joint or sensor data that the speeds were computed from, with NaN in long gaps."""
    notes: list[str]
    limbs: Channels = field(default_factory=dict)
    """Each side's thigh, arm and hand speeds, and the distance between the hands. Empty for sensor data."""
    replicas: list["Motion"] = field(default_factory=list)
    """Copies of the motion with fresh simulated noise, made only if the markers are noisy.

    The spread of a metric across these copies is a parametric bootstrap estimate of its error.
    """

    def unseen(self, start: float, end: float) -> list[str]:
        """Return the names of the joints or sensors that have a long gap between the two times."""
        inside = slice(*np.searchsorted(self.grid.time, [start, end]))
        return [name for name, values in self.sources.items() if np.isnan(values[inside]).any()]

    def fastest_hand(self) -> Array | None:
        """Return the faster hand's speed. Unlike `hand_speed`, this needs only one wrist to be tracked."""
        if not self.limbs:
            return self.channels.get("hand_speed")
        return np.asarray(np.fmax(self.limbs["left_hand"], self.limbs["right_hand"]))

    def limb_channels(self, lead: str, near: slice) -> Channels:
        """Return the speeds of the lead thigh and lead arm, or of the faster arm in a one-handed swing."""
        if not self.limbs:
            return {}
        arm = lead
        if np.mean(self.limbs["grip"][near]) > GRIP:
            arm = max(SIDES, key=lambda side: float(np.mean(self.limbs[f"{side}_hand"][near])))
        return {
            "thigh_speed": self.limbs[f"{lead}_thigh"],
            "arm_speed": self.limbs[f"{arm}_arm"],
            "hand_turn": self.limbs[f"{arm}_hand_turn"],
        }


def marker_motion(skeleton: Skeleton) -> Motion:
    """Compute the speeds of a skeleton's segments, each smoothed as much as its noise requires."""
    grid = TimeGrid.covering(skeleton.time)
    at = grid.low_passed(skeleton.time, skeleton.joints)
    middle = {part: (at[f"left_{part}"] + at[f"right_{part}"]) / 2 for part in ("knee", "shoulder", "wrist")}
    vectors = {
        name: at[j[0]] - at[j[1]] if len(j) > 1 else at[j[0]] for name, j in VECTORS.items() if j[0] in at
    }

    # The body's own long axis stands in for "up".
    axis = grid.moving_mean(middle["shoulder"] - middle["knee"], AXIS_SECONDS)
    axis /= lengths(axis)[:, None]
    ahead = _dot(np.cross(vectors["torso"], axis), middle["wrist"] - middle["shoulder"])
    if np.nansum(ahead / lengths(vectors["torso"]) + MAX_BEHIND) < 0:
        axis = -axis

    def motion_of(vectors: Channels) -> Motion:
        limbs = {"grip": lengths(vectors["left_hand"] - vectors["right_hand"])}
        for side in SIDES:
            hand = vectors[f"{side}_hand"]
            limbs[f"{side}_thigh"] = _swing_speed(grid, vectors[f"{side}_thigh"])
            limbs[f"{side}_arm"] = _swing_speed(grid, vectors[f"{side}_arm"])
            limbs[f"{side}_hand"] = lengths(grid.slope(hand))
            limbs[f"{side}_hand_turn"] = _turn_speed(grid, hand - middle["shoulder"], axis)
        channels = {f"{name}_speed": _turn_speed(grid, vectors[name], axis) for name in ("pelvis", "torso")}
        channels["hand_speed"] = np.maximum(limbs["left_hand"], limbs["right_hand"])
        if BAT in vectors:
            channels["bat_speed"] = lengths(grid.slope(vectors[BAT]))
        return Motion(grid, channels, at, [], limbs)

    # The noise of each vector, as if it had been sampled at the grid's rate.
    noise = {n: np.sqrt(grid.per_frame * sum(skeleton.noise[j] ** 2 for j in VECTORS[n])) for n in vectors}
    cutoffs = {name: cutoff_for(vectors[name], grid.rate, noise[name]) for name in vectors}
    for name, cutoff in cutoffs.items():
        if cutoff < MAX_CUTOFF:  # a second filter, which with the first gives that cutoff
            vectors[name] = low_pass(vectors[name], grid.rate, (cutoff**-4 - MAX_CUTOFF**-4) ** -0.25)
    if min(cutoffs["pelvis"], cutoffs["torso"]) == MAX_CUTOFF:
        return motion_of(vectors)

    def recorded_again(name: str) -> Array:
        noisy = vectors[name] + random.normal(0, noise[name], vectors[name].shape)
        return low_pass(noisy, grid.rate, cutoffs[name])

    random = np.random.default_rng(0)
    replicas = [motion_of({name: recorded_again(name) for name in vectors}) for _ in range(REPLICAS)]
    note = (
        f"The joints' noise is about {100 * np.median(list(skeleton.noise.values())):.1f} cm, so they were "
        f"smoothed more than markers are: the pelvis at {cutoffs['pelvis']:.2g} Hz and the "
        f"torso at {cutoffs['torso']:.2g} Hz, in place of {MAX_CUTOFF:g}."
    )
    return replace(motion_of(vectors), notes=[note], replicas=replicas)


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", first, second))


def _swing_speed(grid: TimeGrid, line: Array) -> Array:
    """Return how fast a line changes direction, in degrees a second."""
    return np.degrees(lengths(grid.slope(line / lengths(line)[:, None])))


def _turn_speed(grid: TimeGrid, line: Array, axis: Array) -> Array:
    """Return how fast a line turns about an axis, in degrees a second."""
    across = line - _dot(line, axis)[:, None] * axis
    return np.degrees(_dot(np.cross(across, grid.slope(line)), axis) / lengths(across) ** 2)


# Body-worn sensors give segment angles or angular speeds, as a JSON trial or a table.

SEGMENT_NAMES = {
    "pelvis": "pelvis hips hip",
    "torso": "torso thorax trunk chest shoulders ribcage",
    "thigh": "leadthigh frontthigh thigh",
    "arm": "leadarm leadupperarm upperarm arm",
}
SPEED_WORDS = "speed angularspeed angularvelocity angvel rotationspeed rotationvelocity velocity vel omega"
ANGLE_WORDS = "angle rotation yaw turn"
MAX_ANGULAR_SPEED = 5000.0  # deg/s
SATURATED = 3.0  # a constant reading above this multiple of the least speed means saturation
LONGEST_HOLD = 0.035  # the longest interval between a slow sensor's updates, in seconds
NEEDED_SENSORS = ("pelvis", "torso")
LINEAR = ("hand_speed", "bat_speed")


def _names(segment: str, words: str) -> str:
    return " ".join(name + word for word in words.split() for name in SEGMENT_NAMES[segment].split())


SENSOR_TERMS = {
    "hand_speed": Term("m/s", "handvelocity wristspeed wristvelocity", -50, 50),
    "bat_speed": Term("m/s", "batvelocity barrelspeed batheadspeed", -100, 100),
    **{
        f"{segment}_speed": Term("deg/s", _names(segment, SPEED_WORDS), -MAX_ANGULAR_SPEED, MAX_ANGULAR_SPEED)
        for segment in SEGMENT_NAMES
    },
    **{f"{segment}_angle": Term("deg", _names(segment, ANGLE_WORDS)) for segment in SEGMENT_NAMES},
}
CONDITION_TERMS = {"pitch_speed": Term("m/s", "pitchvelocity", 0, 50, needs_unit=True)}


class SensorVocabulary(Vocabulary):
    condition_terms = CONDITION_TERMS
    reads_metrics = False

    def __init__(self, spec: DomainSpec, options: ReadOptions):
        super().__init__(spec, options, SENSOR_TERMS)

    def certain_unit(
        self, channel: str, column: Column, known: Mapping[str, Series], default: str | None
    ) -> str | None:
        """Return the unit to assume for a column that states none: degrees for rotation, else `default`.

        Radians mistaken for degrees would show no swing and be refused, but mph would pass unnoticed for m/s.
        """
        return default if channel in LINEAR else self.terms[channel].unit

    def refine(self, channel: str, column: Column) -> tuple[str, Column] | None:
        """Reject a hand or bat speed column that is in deg/s, because those channels are linear speeds."""
        return None if channel in LINEAR and compatible(column.unit, "deg/s") else (channel, column)


def sensor_motion(recording: Recording) -> Motion:
    """Compute body segment speeds from wearable sensors. Raises InputError without pelvis and torso."""
    given = {name: series for name, series in recording.channels.items() if name in SENSOR_TERMS}
    for segment in NEEDED_SENSORS:
        if f"{segment}_speed" not in given and f"{segment}_angle" not in given:
            raise InputError(
                f"The upload holds no markers, and neither {segment}_speed nor {segment}_angle. "
                "Send motion capture, or state which column holds one of them."
            )
    grid = TimeGrid.covering((given.get("torso_speed") or given["torso_angle"]).time)
    channels, repairs = {}, Repairs()
    for name, series in given.items():
        segment, kind = name.split("_")
        if kind == "angle" and f"{segment}_speed" in given:
            continue
        time, values = series.time, np.unwrap(series.values, period=360) if kind == "angle" else series.values
        frozen = _frozen_sensor(name, time, values)
        repairs.add(FROZEN, name, time[frozen])
        repairs.add_short_gaps(name, time[~frozen], median(np.diff(time)))
        smooth = grid.low_passed(time, {segment: np.where(frozen, np.nan, values)})[segment]
        channels[f"{segment}_speed"] = grid.slope(smooth) if kind == "angle" else smooth
    # As from markers, only the pelvis and the torso turn one way or the other.
    channels = {name: v if name.startswith(NEEDED_SENSORS) else np.abs(v) for name, v in channels.items()}
    return Motion(grid, channels, channels, repairs.notes())


def _frozen_sensor(name: str, time: Array, values: Array) -> Mask:
    """Mark the samples in which a sensor has frozen, or is saturated at the end of its measuring range."""
    if name.endswith("angle"):
        return find_freezes(time, np.diff(values), LEAST_TURNING)
    least = LEAST_MOVING if name in LINEAR else LEAST_TURNING
    frozen = find_freezes(time, values[1:] * np.diff(time), least)
    for run in runs((np.diff(values) == 0) & (np.abs(values[1:]) > SATURATED * least)):
        if run.stop - run.start > 2 and time[run.stop] - time[run.start] > LONGEST_HOLD:
            frozen[run.start + 1 : run.stop + 1] = True
    return frozen
