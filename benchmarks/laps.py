"""How well, and how fast, real laps are read: python -m benchmarks.laps DATA_FOLDER"""

import csv
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path

import numpy as np

from sports import InputError
from sports.layout import ContextSettings, Layout, StartLine
from sports.racing.laps.outing import to_degrees
from sports.racing.reading import read_recording
from sports.racing.spec import RACING
from sports.racing.sport import Racing, read_laps
from sports.signals import Array, Channels, Series
from sports.trial import ParsedTrial, Reading, ReadOptions, Recording

BARBER = StartLine(latitude=33.532623, longitude=-86.619583)
OUTINGS = (
    "laps/formats/aim.xrk",
    "laps/formats/racebox.vbo",
    "misread/doves-kart.dovex",
    "misread/racecapture-sonoma.log",
)
GPS = ("latitude", "longitude")
UNSET = ContextSettings()


def load(path: Path) -> Recording:
    return read_recording(path.read_bytes(), RACING, ReadOptions())


def read(recording: Recording, layout: Layout | None = None) -> Reading:
    return read_laps(recording, RACING, UNSET, layout)


def survey(recordings: list[Recording], line: StartLine | None = None) -> Layout:
    sketches = [sketch for recording in recordings if (sketch := read(recording).sketch)]
    return Racing().survey(sketches, RACING, ContextSettings(start_line=line), None)


def rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def lap_times(trials: list[ParsedTrial]) -> Array:
    return np.array([trial.metrics["duration"] for trial in trials if trial.skipped is None])


def single_files(data: Path) -> None:
    misread = [
        data / "misread" / row["file"]
        for row in rows(data / "misread/index.csv")
        if row["domain"] == "racing"
    ]
    for path in [*sorted(data.glob("laps/formats/*.*")), *misread]:
        try:
            trials = read(load(path)).trials
        except InputError as error:
            print(f"{path.name}: {error}")
            continue
        times = lap_times(trials)
        print(f"{path.name}: {', '.join(f'{one:.3f}' for one in times)}; {len(trials) - len(times)} skipped")


def races(folder: Path) -> None:
    files = {entry["participant"]: load(folder / entry["file"]) for entry in rows(folder / "index.csv")}
    layout = survey(list(files.values()), BARBER)
    laps = {name: read(recording, layout).trials for name, recording in files.items()}
    # A file begins before the start, so that its trial 1 is the official lap 1.
    official = [
        (row, laps[row["participant"]][int(row["lap"])]) for row in rows(folder / "official-laps.csv")
    ]
    clean = [(row, lap) for row, lap in official if row["clean"] == "True"]
    errors = [
        abs(lap.metrics["duration"] - float(row["official_time"])) for row, lap in clean if not lap.skipped
    ]
    behind = [lap for row, lap in official if row["lap"] in ("2", "3")]
    print(
        f"{folder.name}: {len(layout.segments)} corners; {len(errors)} of {len(clean)} clean laps count; "
        f"error against official timing: median {np.median(errors):.3f} s, largest {max(errors):.3f} s; "
        f"{sum(not lap.skipped for lap in behind)} of {len(behind)} safety-car laps count"
    )
    assert layout.outline is not None
    for line in [BARBER, None, *(to_degrees(complex(*point), BARBER) for point in layout.outline[60:-1:60])]:
        moved = survey(list(files.values()), line)
        times = [lap_times(read(recording, moved).trials) for recording in files.values()]
        slowest = max(one.max() / np.median(one) for one in times) - 1
        where = "guessed" if line is None else f"at {line.latitude:.5f}, {line.longitude:.5f}"
        print(
            f"  line {where}: {sum(map(len, times))} laps count, at most {slowest:.1%} over the driver's "
            "median"
        )


def single_laps(folder: Path) -> None:
    contexts = defaultdict(list)
    for entry in rows(folder / "index.csv"):
        contexts[entry["context"]].append((entry["participant"], load(folder / entry["file"])))
    laps: dict[tuple[str, str], list[Channels]] = defaultdict(list)
    corners, retimed = {}, 0
    for context, files in contexts.items():
        layout = survey([recording for _, recording in files])
        corners[context] = len(layout.segments)
        for person, recording in files:
            trials = read(recording, layout).trials
            laps[context, person] += [lap.aligned for lap in trials if not lap.skipped]
            retimed += int(np.sum(np.abs(lap_times(trials) - recording.end) > 0.1))
    pairs = [pair for own in laps.values() for pair in combinations(own, 2)]
    print(
        f"{folder.name}: {sum(map(len, laps.values()))} of {sum(map(len, contexts.values()))} laps count, "
        f"{retimed} with another time than their file's; {sum(Racing().same(*pair) for pair in pairs)} of "
        f"{len(pairs)} pairs of one driver's laps are taken for copies; corners: {corners}"
    )


def damages(sound: Recording, line: Array, rng: np.random.Generator) -> Iterator[tuple[str, Recording]]:
    """Copies of an outing that crosses its line at those moments, each with fewer signals and one fault."""
    speed, gps = sound.channels["speed"], {name: sound.channels[name] for name in GPS}
    bare = replace(sound, channels={"speed": speed}, beacons=[], best_lap_time=None, start_line=None)
    late, lost = (line + rng.uniform(1, 2, len(line))).tolist(), rng.integers(len(line) - 1)
    driven = np.cumsum(speed.values * np.gradient(speed.time))
    restarts = np.interp(np.r_[0, line], speed.time, driven) - rng.uniform(8, 45, len(line) + 1)
    distance = Series(speed.time, driven - restarts[np.searchsorted(line, speed.time)])

    def kept(series: Series) -> Series:
        outside = (series.time < line[lost]) | (series.time > line[lost + 1])
        return Series(series.time[outside], series.values[outside])

    yield "late clock, with position", replace(bare, channels=bare.channels | gps, beacons=late)
    yield (
        "a lap without position",
        replace(bare, channels=bare.channels | {n: kept(one) for n, one in gps.items()}),
    )
    yield "distance above zero", replace(bare, channels=bare.channels | {"distance": distance})
    yield "right clock, speed alone", replace(bare, beacons=line.tolist())
    yield "late clock, speed alone", replace(bare, beacons=late)
    yield "no marks, speed alone", bare


def damaged_outings(data: Path) -> None:
    """Against the undamaged file's own laps, on the layout that it gives."""
    rng, errors, total = np.random.default_rng(0), defaultdict(list), 0
    for name in OUTINGS:
        sound = load(data / name)
        reading = read(sound)
        line = np.array([trial.offset for trial in reading.trials[1:]])
        right = {trial.offset: trial.metrics["duration"] for trial in reading.trials if not trial.skipped}
        total += 3 * len(right)
        for kind, recording in (one for _ in range(3) for one in damages(sound, line, rng)):
            for lap in read(recording, reading.layout).trials:
                if not lap.skipped:
                    nearest = min((abs(start - lap.offset), seconds) for start, seconds in right.items())
                    errors[kind].append(abs(lap.metrics["duration"] - nearest[1]))
    for kind, misses in errors.items():
        print(
            f"{kind}: {len(misses)} of {total} laps count; error: median {np.median(misses):.3f} s, largest "
            f"{max(misses):.3f} s"
        )


def spoiled(sound: Recording, moment: float, seconds: float) -> Iterator[tuple[str, Recording]]:
    """Yield copies of an outing with a pause, a rewind and lost rows at a moment, under an even clock."""

    def edited(series: Series, resume: float, hold: float) -> Series:
        before, after = series.time < moment, series.time >= resume
        held = np.arange(moment, moment + hold - 1e-3, np.median(np.diff(series.time)))
        time = np.r_[series.time[before], held, series.time[after] - resume + moment + hold + 1e-4]
        values = series.values[before]
        return Series(time, np.r_[values, values[-1].repeat(len(held)), series.values[after]])

    kinds = {"pause": (moment, seconds), "rewind": (moment - seconds, 0), "lost rows": (moment + seconds, 0)}
    for kind, (resume, hold) in kinds.items():
        beacons = [one + (one > moment) * (moment + hold - resume) for one in sound.beacons]
        for signals, names in (("with position", ("speed", *GPS)), ("speed alone", ("speed",))):
            channels = {name: edited(sound.channels[name], resume, hold) for name in names}
            yield f"{kind} of {seconds} s, {signals}", replace(sound, channels=channels, beacons=beacons)


def drifting(sound: Recording, lap: ParsedTrial) -> Iterator[tuple[str, Recording]]:
    """Yield copies of an outing whose clock drifts in one lap, as if rows were lost or repeated."""
    whole = lap.metrics["duration"]
    for share, seconds in ((0.01, whole), (0.02, whole), (0.05, whole), (0.05, 15), (0.1, 15)):
        start = lap.offset + (whole - seconds) / 2

        def moved(time: Array, rate: float, start: float = start, seconds: float = seconds) -> Array:
            return np.asarray(time + rate * np.clip(time - start, 0, seconds))

        for rate in (-share, share):
            series = {name: sound.channels[name] for name in ("speed", *GPS)}
            channels = {name: Series(moved(one.time, rate), one.values) for name, one in series.items()}
            beacons = moved(np.array(sound.beacons), rate).tolist()
            kind = f"drift of {share:.0%} for {'a lap' if seconds == whole else f'{seconds} s'}"
            yield kind, replace(sound, channels=channels, beacons=beacons)


def spoiled_outings(data: Path) -> None:
    """Spoil one lap at a time of each real outing, and count how often it is skipped and the others kept."""
    rng, outcomes = np.random.default_rng(0), defaultdict(list)
    for name in OUTINGS:
        reading = read(sound := load(data / name))
        sound = replace(sound, beacons=[lap.offset for lap in reading.trials[1:]], best_lap_time=None)
        laps = [lap for lap in reading.trials if not lap.skipped]
        for lap in laps[1:6]:
            moment = lap.offset + rng.uniform(0.1, 0.9) * lap.metrics["duration"]
            abrupt = (one for seconds in (0.5, 2) for one in spoiled(sound, moment, seconds))
            for kind, recording in chain(abrupt, drifting(sound, lap)):
                counted = [one for one in read(recording, reading.layout).trials if not one.skipped]
                counts = any(abs(one.offset - lap.offset) < 5 for one in counted)
                outcomes[kind].append((1 - counts, 1, len(counted) - counts, len(laps) - 1))
    for kind, tallies in outcomes.items():
        print(
            "{}: {} of {} spoiled laps are skipped; {} of {} others count".format(kind, *np.sum(tallies, 0))
        )


def reading_time(folder: Path) -> None:
    """Time the way from a file's bytes to its trials, on a layout that is already known."""
    entries = rows(folder / "index.csv")
    context = Counter(entry["context"] for entry in entries).most_common(1)[0][0]
    files = [(folder / entry["file"]).read_bytes() for entry in entries if entry["context"] == context][:100]
    sport, options = Racing(), ReadOptions()
    layout, start = sport.read(files[0], RACING, UNSET, None, options).layout, time.process_time()
    laps = sum(len(lap_times(sport.read(data, RACING, UNSET, layout, options).trials)) for data in files)
    print(f"{folder.name}: {1000 * (time.process_time() - start) / laps:.1f} ms of processor time a lap")


if __name__ == "__main__":
    root = Path(sys.argv[1])
    single_files(root)
    races(root / "laps/barber-gps")
    for cohort in ("gr-cup", "bahrain", "melbourne"):
        single_laps(root / "laps" / cohort)
    damaged_outings(root)
    spoiled_outings(root)
    for cohort in ("melbourne", "gr-cup", "barber-gps"):
        reading_time(root / "laps" / cohort)
