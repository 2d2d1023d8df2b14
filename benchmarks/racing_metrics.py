"""The tables of docs/racing.md: python -m benchmarks.racing_metrics FOLDER_OF_LAP_COHORTS"""

import csv
import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr, zscore

from sports import InputError
from sports.layout import ContextSettings, Layout
from sports.racing.simulator import LapSimulator
from sports.racing.spec import RACING
from sports.racing.sport import Racing
from sports.signals import Array
from sports.simulator import SimulatedPerson
from sports.spec import DURATION
from sports.trial import ParsedTrial, ReadOptions

COHORTS = ("gr-cup", "bahrain", "barber-gps")
NOISY_CHANNELS = ("speed", "throttle", "steering", "lateral_accel")
SLOWEST = 1.05  # times the median lap of its context; slower ones met traffic or a flag
SIMULATOR = LapSimulator()
Upload = tuple[str, str, bytes]  # participant, context, content


class Lap(NamedTuple):
    participant: str
    context: str
    trial: ParsedTrial


def read(uploads: Iterable[Upload]) -> list[Lap]:
    layouts: dict[str, Layout | None] = {}
    laps = []
    for participant, context, data in uploads:
        try:
            reading = Racing().read(data, RACING, ContextSettings(), layouts.get(context), ReadOptions())
        except InputError:
            continue
        layouts[context] = reading.layout
        laps += [Lap(participant, context, trial) for trial in reading.trials if not trial.skipped]
    return laps


def at_racing_pace(laps: list[Lap]) -> list[Lap]:
    times = defaultdict(list)
    for lap in laps:
        times[lap.context].append(lap.trial.metrics[DURATION])
    return [lap for lap in laps if lap.trial.metrics[DURATION] < SLOWEST * np.median(times[lap.context])]


def recorded(folder: Path) -> Iterator[Upload]:
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        yield row["participant"], row["context"], (folder / row["file"]).read_bytes()


def simulated(people: list[SimulatedPerson], contexts: Iterable[str], laps: int) -> Iterator[Upload]:
    for context in contexts:
        for person in people:
            yield from ((person.name, context, SIMULATOR.trial(person, context, n)) for n in range(laps))


def standardised(laps: list[Lap], metric: str) -> Array:
    """Standard deviations within each context, higher being better. NaN where a lap lacks the metric."""
    values = np.array([lap.trial.metrics.get(metric, np.nan) for lap in laps])
    contexts = np.array([lap.context for lap in laps])
    for context in set(contexts[np.isfinite(values)]):
        values[contexts == context] = zscore(values[contexts == context], nan_policy="omit")
    return values if RACING.metric(metric).better == "higher" else -values


def report_metrics(laps: list[Lap], truth: dict[str, list[float]] | None = None) -> None:
    columns = {name: standardised(laps, name) for name in (DURATION, *RACING.metrics)}
    columns = {name: values for name, values in columns.items() if np.isfinite(values).mean() > 0.5}
    names = np.array([lap.participant for lap in laps])
    for metric, values in columns.items():
        seen = np.isfinite(values)
        drivers = {name: values[seen & (names == name)] for name in set(names[seen])}
        within = sum(len(own) * own.var() for own in drivers.values()) / (seen.sum() - len(drivers))
        links = {name: spearmanr(values, other, nan_policy="omit")[0] for name, other in columns.items()}
        nearest = max(set(links) - {metric, DURATION}, key=lambda name: abs(links[name]))
        line = (
            f"  {metric:19} {seen.sum():4} laps  repeatability {1 - within / values[seen].var(ddof=1):5.2f}"
        )
        line += f"  with pace {links[DURATION]:5.2f}  nearest {nearest} {links[nearest]:.2f}"
        if truth:
            design = np.array([[*truth[name], 1] for name in names[seen]])
            line += f"  slopes on subskills {np.linalg.lstsq(design, values[seen])[0][:-1].round(2)}"
        print(line)


def report_noise(laps: list[Lap]) -> None:
    """The median driver's standard deviation from lap to lap."""
    stints = defaultdict(list)
    for lap in laps:
        stints[lap.participant, lap.context].append(lap.trial)
    spreads = defaultdict(list)
    for trials in (trials for trials in stints.values() if len(trials) > 1):
        times = [trial.metrics[DURATION] for trial in trials]
        spreads["lap time %"].append(100 * np.std(times, ddof=1) / np.mean(times))
        for name in (name for name in NOISY_CHANNELS if all(name in trial.aligned for trial in trials)):
            variance = np.var([trial.aligned[name] for trial in trials], axis=0, ddof=1)
            spreads[name].append(np.sqrt(np.nanmean(variance)))
    print("  lap to lap:", ", ".join(f"{name} {np.median(values):.2f}" for name, values in spreads.items()))


def report_gains(people: list[SimulatedPerson]) -> None:
    def lap_times(subskill: str, step: float) -> Array:
        moved = [replace(p, skills=p.skills | {subskill: p.skills[subskill] + step}) for p in people]
        laps = simulated(moved, SIMULATOR.contexts, 1)
        return np.array([json.loads(body)["channels"]["time"][-1] for _, _, body in laps])

    before = lap_times("know_how", 0)
    gains = np.array([100 * (1 - lap_times(subskill, 1) / before) for subskill in RACING.subskills])
    for index, subskill in enumerate(RACING.subskills):
        best = np.mean(gains.argmax(axis=0) == index)
        print(f"  {subskill:19} gains {gains[index].mean():.2f}% of a lap, and is best for {best:.0%}")


def main(folder: Path) -> None:
    for cohort in COHORTS:
        laps = at_racing_pace(read(recorded(folder / cohort)))
        print(f"{cohort}: {len(laps)} laps")
        report_metrics(laps)
        report_noise(laps)
    people = SIMULATOR.people(100, seed=0)
    print("simulated")
    report_metrics(
        read(simulated(people, SIMULATOR.contexts, 1)), {p.name: [*p.skills.values()] for p in people}
    )
    report_gains(people[:40])
    for level in (-1.5, 0, 1.5):
        alike = [replace(person, skills=dict.fromkeys(person.skills, level)) for person in people[:6]]
        print(f"simulated, every subskill at {level}")
        report_noise(read(simulated(alike, SIMULATOR.contexts[:3], 6)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
