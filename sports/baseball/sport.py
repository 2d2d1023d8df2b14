"""Baseball as a sport: from an upload to aligned swings."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from sports.baseball import metrics, reasons
from sports.baseball.finding import Swing, find_hidden, find_swings
from sports.baseball.motion import Motion, marker_motion
from sports.baseball.sensors import TERMS, SensorVocabulary, sensor_motion
from sports.baseball.skeleton import skeleton_of
from sports.errors import InputError
from sports.formats.decoding import unpack
from sports.formats.markers.reading import read_capture
from sports.formats.reading import read_file
from sports.layout import Axis, ContextSettings, Layout, Segment, Sketch, stretch_segments
from sports.recording import Recording, Series
from sports.resampling import resample
from sports.spec import DURATION, TIME, DomainSpec
from sports.trial import Channels, Reading, ReadOptions, Trial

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
# A share of each channel's size. Resampling changes a swing by up to 0.01; two swings differ by over 0.06.
SAME_WITHIN = 0.015


class Baseball:
    carry_segments = staticmethod(stretch_segments)

    def read(
        self,
        data: bytes,
        spec: DomainSpec,
        settings: ContextSettings,
        layout: Layout | None,
        options: ReadOptions,
    ) -> Reading:
        data = unpack(data)
        added: dict[str, Series] = {}
        if capture := read_capture(data, SensorVocabulary(spec, _of_sensors(options))):
            skeleton = skeleton_of(capture, options)
            source = Recording(capture.format, {}, skeleton.columns, skeleton.ignored, **capture.statements())
            source.notes.extend(skeleton.notes)
            motion = marker_motion(skeleton)
        else:
            source = read_file(data, SensorVocabulary(spec, options))
            motion = sensor_motion(source)
            added = {n: s for n, s in source.channels.items() if n in spec.channels and n not in TERMS}
        swings = [_with_added(swing, added, spec) for swing in find_swings(motion)]
        hidden = [_hidden_trial(moment, motion) for moment in find_hidden(motion, swings)]
        if not swings and not hidden:
            raise InputError(reasons.why_no_swing(motion))
        if source.metrics and len(swings) > 1:
            raise InputError(
                f"Metrics were given for one swing, but there are {len(swings)}. Send one at a time."
            )
        layout = layout or LAYOUT.model_copy(deep=True)
        trials = [_trial(swing, motion, spec, layout, source.metrics) for swing in swings]
        notes = [*motion.notes, *reasons.omissions(swings, trials, motion), *reasons.long_gaps(motion)]
        return source.reading(sorted(trials + hidden, key=lambda trial: trial.offset), layout, notes)

    def survey(
        self, sketches: Sequence[Sketch], spec: DomainSpec, settings: ContextSettings, previous: Layout | None
    ) -> Layout:
        return previous or LAYOUT.model_copy(deep=True)

    def agree(self, held: Layout, later: Layout) -> bool:
        return True

    def realign(
        self, trials: Sequence[Trial], recorded: Collection[str], spec: DomainSpec, layout: Layout
    ) -> list[Channels] | None:
        return None  # the samples do not record the moment that a swing is aligned on

    def lies_on(self, sketch: Sketch, layout: Layout) -> bool:
        return False

    def measure(self, samples: Channels) -> dict[str, float]:
        return metrics.measure(samples)

    def same(self, first: Channels, second: Channels) -> bool:
        errors = []
        for name in first.keys() & second.keys():
            both = np.isfinite(first[name] + second[name])
            size = np.linalg.norm(first[name][both])
            if size > 0:
                errors.append(np.linalg.norm((first[name] - second[name])[both]) / size)
        return bool(errors) and bool(np.mean(errors) < SAME_WITHIN)


def _of_sensors(options: ReadOptions) -> ReadOptions:
    """Without the mapping of markers."""
    columns = {channel: name for channel, name in options.columns.items() if channel in (TIME, *TERMS)}
    return options.model_copy(update={"columns": columns})


def _with_added(swing: Swing, added: dict[str, Series], spec: DomainSpec) -> Swing:
    """Channels that the domain adds to the preset are carried along, neither smoothed nor mirrored."""
    carried = {
        name: resample(series, swing.time, hold=spec.channels[name].interpolation == "hold")
        for name, series in added.items()
    }
    return replace(swing, channels=swing.channels | carried)


def _trial(swing: Swing, motion: Motion, spec: DomainSpec, layout: Layout, given: dict[str, float]) -> Trial:
    axis = np.array(layout.axis.values)
    time = swing.time - swing.event
    # The recording's own frames, reaching just past the axis.
    margin = motion.grid.per_frame / motion.grid.rate
    frames = np.searchsorted(motion.grid.time, swing.time) % motion.grid.per_frame == 0
    frames &= (time > axis[0] - margin) & (time < axis[-1] + margin)
    channels = {n: v for n, v in swing.channels.items() if n in spec.channels and np.isfinite(v).any()}
    samples = {TIME: time[frames] - time[frames][0]} | {n: v[frames] for n, v in channels.items()}
    measured = metrics.measure(samples) | given
    core = np.interp(np.linspace(*metrics.CORE), time, swing.channels["torso_speed"])
    return Trial(
        samples,
        {
            n: np.interp(axis, time, v, np.nan, np.nan)
            for n, v in channels.items()
            if spec.channels[n].modelled
        },
        measured,
        offset=float(swing.time[frames][0]),
        skipped=reasons.why_skipped(swing, motion, spec, measured),
        signature=float(np.nanmean(core)),
        tags={"side": swing.side},
    )


def _hidden_trial(moment: float, motion: Motion) -> Trial:
    near = slice(*np.searchsorted(motion.grid.time, moment + np.array(LAYOUT.axis.values)[[0, -1]]))
    time = motion.grid.time[near] - motion.grid.time[near][0]
    seen = {name: values[near] for name, values in motion.channels.items() if np.isfinite(values[near]).any()}
    return Trial(
        {TIME: time} | seen,
        {},
        {DURATION: float(time[-1])},
        offset=float(motion.grid.time[near][0]),
        skipped=reasons.why_hidden(moment, motion),
    )
