"""A layout or a sketch as arrays: what a lap is placed against."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from sports.layout import Layout, Sketch, StartLine
from sports.racing.laps.outline import Outline, curvature, outline_through
from sports.signals import Points
from sports.trial import Array, Channels

CELLS = 300
CORNERING = ("steering", "lateral_accel")
SIDEWAYS = ("lateral_offset", "gaze_yaw")
TRACES = ("speed", *CORNERING, *SIDEWAYS)
CURVATURE = "curvature"
ELSEWHERE = "Post it to that circuit's own context."

# How much a sketch's extent counts, by what shows it to be one whole lap.
MAYBE_WHOLE = 0.4  # nothing: it ends at another speed than it starts with
LIKELY_WHOLE = 1.0  # it ends at the speed that it starts with
SURELY_WHOLE = 2.5  # it ends at the place where it starts, or runs between two marks
CONFIRMING = 3  # laps of one extent, which prove it as well
SPEED_AT_LINE = 0.05  # of the speed at the line, by which two flying laps differ there


@dataclass(frozen=True)
class Course:
    length: float
    traces: Channels  # evenly spaced, both ends included
    points: Points | None = None  # the same
    line: StartLine | None = None  # the origin of `points`, if they are on the globe
    closed: bool = True
    wholeness: float = LIKELY_WHOLE
    guessed_line: bool = False

    @classmethod
    def of_layout(cls, layout: Layout) -> "Course":
        points = None if layout.outline is None else np.fromiter(chain(*layout.outline), float).view(complex)
        return cls(
            layout.axis.values[-1],
            {name: np.fromiter(values, float) for name, values in layout.reference.items()},
            points,
            layout.start_line,
            layout.closed,
            SURELY_WHOLE if layout.confirmed or (layout.closed and points is not None) else LIKELY_WHOLE,
            layout.guessed_line,
        )

    @classmethod
    def of_sketch(cls, sketch: Sketch) -> "Course":
        traces = {name: np.array(values) for name, values in sketch.traces.items()}
        points = traces.pop("x") + 1j * traces.pop("y") if "x" in traces else None
        closed, wholeness, guessed = (sketch.facts[name] for name in ("closed", "wholeness", "guessed_line"))
        return cls(sketch.extent, traces, points, sketch.start_line, bool(closed), wholeness, bool(guessed))

    def sketch(self, laps: int) -> Sketch:
        traces = self.traces | ({} if self.points is None else {"x": self.points.real, "y": self.points.imag})
        return Sketch.model_construct(
            extent=round(self.length, 1),
            trials=laps,
            traces={name: values.round(3).tolist() for name, values in traces.items()},
            start_line=self.line,
            facts={
                "closed": float(self.closed),
                "wholeness": self.wholeness,
                "guessed_line": float(self.guessed_line),
            },
        )

    @cached_property
    def axis(self) -> Array:
        return np.linspace(0, self.length, len(self.traces["speed"]))

    @cached_property
    def cells(self) -> Channels:
        """The traces and the outline's curvature, without the last point, which on a circuit is the first."""
        cells = {name: values[:-1] for name, values in self.traces.items()}
        return cells if self.points is None else cells | {CURVATURE: curvature(self.points[:-1], self.closed)}

    @property
    def derives_offset(self) -> bool:
        """Whether the offset is measured from the outline: a driven line, which shows no track width."""
        return self.points is not None and "lateral_offset" not in self.traces

    @property
    def outline(self) -> Outline:
        assert self.points is not None
        return outline_through(self.points.tobytes(), self.length, self.closed)


def ends_at_start_speed(speed: Array) -> bool:
    """Whether a lap ends at about the speed that it starts with, as a whole flying lap does."""
    return bool(abs(speed[-1] - speed[0]) < SPEED_AT_LINE * speed[0])
