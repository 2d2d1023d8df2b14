"""Implements `Sport` for baseball: reads an upload into measured swings, and says why any is skipped.

`motion` turns markers or sensor data into speeds, and `swings` finds and measures the swings in them.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from sports import InputError
from sports.baseball.motion import (
    SENSOR_TERMS,
    Motion,
    SensorVocabulary,
    marker_motion,
    sensor_motion,
    skeleton_of,
)
from sports.baseball.swings import (
    CORE,
    HIDDEN_SECONDS,
    NEEDS,
    SHAPE_SECONDS,
    Swing,
    find_hidden,
    find_swings,
    measure,
)
from sports.formats.decoding import listing
from sports.formats.markers.reading import read_capture
from sports.formats.reading import open_upload, read_file
from sports.layout import Axis, ContextSettings, Layout, Segment, Sketch, stretch_segments, stretch_spans
from sports.signals import Array, Channels, Indexes, Series, resample, robust_sd, runs
from sports.spec import DURATION, TIME, DomainSpec
from sports.trial import ParsedTrial, Reading, ReadOptions, Recording

LAYOUT = Layout(
    axis=Axis(name=TIME, unit="s", values=[round(step * 0.00625, 5) for step in range(-72, 57)]),
    segments=[
        Segment(name="stride", start=-0.45, end=-0.2),
        Segment(name="hip turn", start=-0.2, end=-0.05),
        Segment(name="shoulder turn", start=-0.05, end=0.05),
        Segment(name="contact", start=0.05, end=0.15),
        Segment(name="follow-through", start=0.15, end=0.35),
    ],
)
# Two swings are duplicates if their relative difference is below this. Resampling changes a swing by up to
# 0.01, and different swings differ by over 0.06.
SAME_WITHIN = 0.015
MIN_MARKERS = 4  # fewer are the axes of a sensor's accelerometer, gyroscope and compass
MAX_LISTED = 8
# A metric is left out if noise gives it a larger standard error than this, which is 60 to 85% of how much it
# varies between one player's tennis strokes. For a peak speed the limit is a share of its value.
MAX_ERRORS = {"trunk_stretch": 3, "torso_lag": 10, "hand_lag": 20, "pelvis_pause": 6, "thigh_pause": 10}
MAX_PEAK_ERROR = 0.2
# Slow motion divides an acceleration by the square of its factor, so that shows it better than a speed.
# A peak hand acceleration below this, in m/s^2, suggests slow motion. Only the slowest of 27 real tennis
# recordings is below it.
SLOW_HANDS = 13.0
SLOW_MOTION = "If the video is in slow motion, state the rate at which it was filmed with rate=HZ."
MAYBE_RECOIL = (
    "A gap nearby may hide a swing, and this turn is slow enough to be its backswing or recoil. "
    "Restore it if it was a swing."
)


class Baseball:
    carry_segments = staticmethod(stretch_segments)
    locate_spans = staticmethod(stretch_spans)

    def read(
        self,
        data: bytes,
        spec: DomainSpec,
        settings: ContextSettings,
        layout: Layout | None,
        options: ReadOptions,
        with_sketch: bool = False,
    ) -> Reading:
        data, opening_notes = open_upload(data)
        source, motion = _read_motion(data, spec, options)
        added = {n: s for n, s in source.channels.items() if n in spec.channels and n not in SENSOR_TERMS}
        swings = [_with_added(swing, added, spec) for swing in find_swings(motion)]
        hidden = [_hidden_trial(moment, motion) for moment in find_hidden(motion, swings)]
        if not swings and not hidden:
            raise InputError(_why_no_swing(motion))
        if source.metrics and len(swings) > 1:
            raise InputError(
                f"Metrics were given for one swing, but there are {len(swings)}. Send one at a time."
            )
        layout = layout or LAYOUT.model_copy(deep=True)
        swamped = _swamped_metrics(swings, motion)
        trials = [_trial(swing, motion, spec, layout, source.metrics, swamped) for swing in swings]
        notes = [*opening_notes, *motion.notes, *_remarks(swings, trials, motion, swamped)]
        return source.reading(sorted(trials + hidden, key=lambda trial: trial.offset), layout, notes)

    def survey(
        self, sketches: Sequence[Sketch], spec: DomainSpec, settings: ContextSettings, previous: Layout | None
    ) -> Layout:
        return previous or LAYOUT.model_copy(deep=True)

    def agree(self, held: Layout, later: Layout) -> bool:
        return True

    def realign(
        self, trials: Sequence[ParsedTrial], recorded: Collection[str], spec: DomainSpec, layout: Layout
    ) -> list[Channels] | None:
        return None  # the samples do not record the moment that a swing is aligned on

    def lies_on(self, sketch: Sketch, layout: Layout) -> bool:
        return False

    def measure(self, samples: Channels) -> dict[str, float]:
        return measure(samples)

    def same(self, first: Channels, second: Channels) -> bool:
        errors = []
        for name in first.keys() & second.keys():
            both = np.isfinite(first[name] + second[name])
            size = np.linalg.norm(first[name][both])
            if size > 0:
                errors.append(np.linalg.norm((first[name] - second[name])[both]) / size)
        return bool(errors) and bool(np.mean(errors) < SAME_WITHIN)


def _read_motion(data: bytes, spec: DomainSpec, options: ReadOptions) -> tuple[Recording, Motion]:
    """Parse an upload and compute its speeds: from sensor columns if it has any, or else from markers."""
    columns = {channel: name for channel, name in options.columns.items() if channel in (TIME, *SENSOR_TERMS)}
    vocabulary = SensorVocabulary(spec, options.model_copy(update={"columns": columns}))
    capture = read_capture(data, vocabulary, MIN_MARKERS)
    if capture is None or any(vocabulary.lookup(column.name) for column in capture.columns):
        recording = read_file(data, SensorVocabulary(spec, options))
        return recording, sensor_motion(recording)
    skeleton = skeleton_of(capture, options)
    unread = [name for name in capture.names if name and not (capture.clock and capture.clock.column == name)]
    recording = Recording(
        capture.format, {}, skeleton.columns, skeleton.ignored + unread, **capture.statements()
    )
    recording.notes.extend(skeleton.notes)
    return recording, marker_motion(skeleton)


def _with_added(swing: Swing, added: dict[str, Series], spec: DomainSpec) -> Swing:
    """Return the swing with the extra channels that the domain declares, resampled but not smoothed."""
    carried = {
        name: resample(series, swing.time, hold=spec.channels[name].interpolation == "hold")
        for name, series in added.items()
    }
    return replace(swing, channels=swing.channels | carried)


def _own_frames(swing: Swing, motion: Motion) -> Indexes:
    """Return the indexes of the swing's samples that were recorded, and not interpolated between frames.

    Only samples within the layout's time axis, or up to one frame outside it, are included.
    """
    time, margin = swing.time - swing.event, motion.grid.per_frame / motion.grid.rate
    is_frame = np.searchsorted(motion.grid.time, swing.time) % motion.grid.per_frame == 0
    first, last = LAYOUT.axis.values[0] - margin, LAYOUT.axis.values[-1] + margin
    return np.flatnonzero(is_frame & (time > first) & (time < last))


def _samples(time: Array, channels: Channels, frames: Indexes) -> Channels:
    return {TIME: time[frames] - time[frames[0]]} | {
        name: values[frames] for name, values in channels.items()
    }


def _swamped_metrics(swings: list[Swing], motion: Motion) -> list[str]:
    """Return the names of the metrics that this recording's marker noise makes too inaccurate to report.

    The same metrics are dropped from every swing in the recording, so the choice cannot favour high or low
    values.
    """
    errors: dict[str, list[float]] = defaultdict(list)
    for swing in swings if motion.replicas else ():
        frames = _own_frames(swing, motion)
        own, *others = (measure(_samples(swing.time, c, frames)) for c in (swing.channels, *swing.replicas))
        for name, value in own.items():
            limit = MAX_ERRORS.get(name, MAX_PEAK_ERROR * value)
            errors[name] += [(other[name] - value) / limit for other in others if name in other]
    return [name for name, found in errors.items() if robust_sd(np.array(found)) > 1]


def _trial(
    swing: Swing,
    motion: Motion,
    spec: DomainSpec,
    layout: Layout,
    given: dict[str, float],
    swamped: list[str],
) -> ParsedTrial:
    axis, time, frames = np.array(layout.axis.values), swing.time - swing.event, _own_frames(swing, motion)
    channels = {n: v for n, v in swing.channels.items() if n in spec.channels and np.isfinite(v).any()}
    samples = _samples(time, channels, frames)
    measured = measure(samples) | given
    skipped = _why_skipped(swing, motion, spec, measured)
    measured = {name: value for name, value in measured.items() if name not in swamped} | given
    if not skipped and spec.performance.metric in swamped and spec.performance.metric not in given:
        skipped = f"The joints are too noisy to measure {spec.performance.metric}."
    core = np.interp(np.linspace(*CORE), time, swing.channels["torso_speed"])
    return ParsedTrial(
        samples,
        {
            n: np.interp(axis, time, v, np.nan, np.nan)
            for n, v in channels.items()
            if spec.channels[n].modelled
        },
        measured,
        offset=float(swing.time[frames][0]),
        skipped=skipped,
        signature=float(np.nanmean(core)),
        tags={"side": swing.side},
    )


def _hidden_trial(moment: float, motion: Motion) -> ParsedTrial:
    """Return a skipped trial that tells the user of a probable swing lost in a gap in the data."""
    unseen = motion.unseen(moment - 2 * HIDDEN_SECONDS, moment + 2 * HIDDEN_SECONDS)
    near = slice(*np.searchsorted(motion.grid.time, moment + np.array(LAYOUT.axis.values)[[0, -1]]))
    time = motion.grid.time[near] - motion.grid.time[near][0]
    seen = {name: values[near] for name, values in motion.channels.items() if np.isfinite(values[near]).any()}
    return ParsedTrial(
        {TIME: time} | seen,
        {},
        {DURATION: float(time[-1])},
        offset=float(motion.grid.time[near][0]),
        skipped=f"The recording has too long a gap during what seems to be a swing, in {listing(unseen)}.",
    )


def _why_skipped(swing: Swing, motion: Motion, spec: DomainSpec, measured: dict[str, float]) -> str | None:
    by_bat = spec.performance.metric == "bat_speed"
    if by_bat and "bat_speed" not in measured and "bat_speed" not in swing.channels:
        return "This domain measures bat speed, and no bat was tracked. Map the marker on its end to bat."
    needed = {"pelvis_peak_speed", "torso_peak_speed"} | ({"hand_speed"} & swing.channels.keys())
    if needed | ({"bat_speed"} if by_bat else set()) <= measured.keys():
        return MAYBE_RECOIL if swing.maybe_recoil else None
    if unseen := motion.unseen(swing.event - SHAPE_SECONDS, swing.event + SHAPE_SECONDS):
        return f"The recording has too long a gap during this swing, in {listing(unseen)}."
    return "The recording starts or ends during this swing."


def _why_no_swing(motion: Motion) -> str:
    fastest = np.nan_to_num(np.abs(motion.channels["torso_speed"])).max()
    unseen = motion.unseen(motion.grid.time[0], motion.grid.time[-1])
    gaps = f" There are long gaps in {listing(unseen)}." if unseen else ""
    return (
        f"No swing was found. The torso turns at {fastest:.0f} deg/s at most, and never in a swing's shape: "
        f"fast and far round, with the hands passing the hips. Bunts do not count.{gaps} "
        f"Check the units, and upload a recording that holds a whole swing. {SLOW_MOTION}"
    )


def _remarks(swings: list[Swing], trials: list[ParsedTrial], motion: Motion, swamped: list[str]) -> list[str]:
    """Return notes on metrics that were left out, on long gaps, and on swings that are implausibly slow."""
    notes = []
    for swing, trial in zip(swings, trials, strict=True):
        possible = [name for name, channel in NEEDS.items() if channel in swing.channels]
        if not trial.skipped and (missing := [n for n in possible if n not in (*trial.metrics, *swamped)]):
            unseen = motion.unseen(swing.event - SHAPE_SECONDS, swing.event + SHAPE_SECONDS)
            cause = f"there is a gap in {listing(unseen)}" if unseen else "too little of it was recorded"
            notes.append(f"The swing at {swing.event:.1f} s has no {listing(missing)}: {cause}.")
    if len(notes) > MAX_LISTED:
        notes[MAX_LISTED:] = [f"{len(notes) - MAX_LISTED} more swings lack a metric."]
    if swamped:
        notes.append(f"The noise swamps {listing(swamped)}, so no swing of this recording has them.")
    # A swing can lie wholly within one of these gaps, and leave no sign.
    time, gaps = motion.grid.time, runs(np.isnan(motion.channels["torso_speed"]))
    if spans := listing([f"{time[gap.start]:.1f} to {time[gap.stop - 1]:.1f} s" for gap in gaps], MAX_LISTED):
        notes.append(f"The torso was not seen, so no swing could count, from {spans}.")
    lag = round(0.1 * motion.grid.rate)
    hands = [swing.channels["hand_speed"] for swing in swings if "hand_speed" in swing.channels]
    gains = [np.nan_to_num(speed[lag:] - speed[:-lag]).max(initial=0) / 0.1 for speed in hands]
    if gains and 0 < (usual := np.median(gains)) < SLOW_HANDS:
        notes.append(
            f"The swings are implausibly slow: the hands accelerate at {usual:.1f} m/s^2. {SLOW_MOTION}"
        )
    return notes
