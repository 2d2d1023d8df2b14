"""The way from a recording to its trials."""

from dataclasses import replace

from sports.layout import ContextSettings, Layout
from sports.racing.laps.cleaning import clean
from sports.racing.laps.course import SURELY_WHOLE, Course
from sports.racing.laps.cutting import cut
from sports.racing.laps.marks import Marks
from sports.racing.laps.outing import Outing
from sports.racing.laps.sketching import sketch_of
from sports.racing.laps.start_line import find_marks
from sports.racing.laps.stretch import Stretch
from sports.racing.laps.survey import SAME_SCALE, survey
from sports.racing.laps.trials import to_trials
from sports.recording import Recording
from sports.spec import DomainSpec
from sports.trial import Reading


def read_laps(
    recording: Recording, spec: DomainSpec, settings: ContextSettings, given: Layout | None
) -> Reading:
    outing, layout, sketch = clean(recording, spec), given, None
    if layout is None:
        sketch = sketch_of(recording, outing, find_marks(recording, outing, settings.length), settings)
        layout = survey([sketch], spec, settings, None)
    course = Course.of_layout(layout)
    marks = find_marks(recording, outing, course.length)
    laps = cut(outing, marks, course, recording.best_lap_time)
    trials, repairs = to_trials(outing, laps, course, spec, recording.conditions.get("surface"))
    notes = [*outing.notes, *marks.notes, *repairs, *_assumptions(outing, marks, laps, course)]
    usable = any(trial.skipped is None for trial in trials)
    reading = recording.reading(trials, layout if usable else given, notes)
    return replace(reading, sketch=sketch, sketch_deferred=given is not None)


def _assumptions(outing: Outing, marks: Marks, laps: list[Stretch], course: Course) -> list[str]:
    notes = []
    if marks.guessed and outing.position is None:
        notes.append("The file marks no line, so its laps were found by how its speed repeats.")
    if course.guessed_line and len(laps) > 1:
        remedy = " Set the context's start line to correct that." if course.line else ""
        notes.append(
            "Nothing shows where the start line is, so laps run from a place of our choosing, and their "
            f"times differ a little from the official ones.{remedy}"
        )
    if course.wholeness < SURELY_WHOLE:
        driven = next(outing.metres(lap.start, lap.end) for lap in laps if lap.placing)
        if abs(driven / course.length - 1) > SAME_SCALE:
            notes.append(
                f"By its own speed the file's lap is {driven:.0f} m long, and the context's is "
                f"{course.length:.0f} m. It is taken as whole until more uploads show which is right."
            )
    return notes
