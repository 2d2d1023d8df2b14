"""The way from a recording to its trials."""

from dataclasses import replace

import numpy as np

from sports.errors import InputError
from sports.layout import ContextSettings, Layout
from sports.racing.laps.cleaning import clean
from sports.racing.laps.course import Course
from sports.racing.laps.cutting import cut
from sports.racing.laps.marks import find_marks
from sports.racing.laps.sketching import sketch_of
from sports.racing.laps.stretch import LENGTH_TOLERANCE
from sports.racing.laps.survey import SAME_SCALE, survey
from sports.racing.laps.trials import to_trials
from sports.recording import Recording
from sports.spec import DomainSpec
from sports.trial import Reading


def read_laps(
    recording: Recording, spec: DomainSpec, settings: ContextSettings, given: Layout | None
) -> Reading:
    outing = clean(recording, spec)
    marks = find_marks(recording, outing, settings.length)
    try:
        sketch = sketch_of(recording, outing, marks, settings)
    except InputError:
        if given is None:
            raise
        sketch = None  # it shows no course by itself, and may still hold laps of a known one
    layout = given or survey([sketch] if sketch else [], settings, None)
    course = Course.of_layout(layout)
    if not (
        np.abs(np.diff(outing.driven(outing.with_ends(marks.moments))) / course.length - 1) < LENGTH_TOLERANCE
    ).any():
        marks = find_marks(recording, outing, course.length)

    trials, lap_notes = to_trials(outing, cut(outing, marks, course, recording.best_lap_time), course, spec)
    notes = [*outing.notes, *marks.notes, *lap_notes]
    if marks.guessed and outing.position is None:
        notes.append("The file marks no line, so its laps were found by how speed repeats, to about 0.2 s.")
    if marks.guessed and layout.guessed_line:
        notes.append(
            "Nothing shows where the start line is, so laps run from a place of our choosing, and their "
            "times differ a little from the official ones."
            + " Set the context's start_line to correct that."
            * (outing.origin is not None)
        )
    if sketch and not layout.confirmed and abs(sketch.extent / course.length - 1) > SAME_SCALE:
        notes.append(
            f"By its own speed the file's lap is {sketch.extent:.0f} m, and the context's is "
            f"{course.length:.0f} m. Later uploads will show whether it is a whole one."
        )
    usable = any(trial.skipped is None for trial in trials)
    return replace(recording.reading(trials, layout if usable else given, notes), sketch=sketch)
