"""Simulated drivers in the proportions of the paper's cohort, with their laps kept on disk between runs."""

import csv
import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sports.racing.simulator import LapSimulator
from sports.simulator import SimulatedPerson

SIMULATOR = LapSimulator()
CIRCUITS = SIMULATOR.contexts[:4]
HOME = CIRCUITS[0]
START = datetime(2025, 1, 6, tzinfo=UTC)
CACHE = Path.home() / ".cache" / "subskill" / "laps"

# 70 drivers at one circuit and 25 with four laps at each of four: 1,545 laps.
_PROGRAMMES = [(HOME,) * 17] * 25 + [(HOME,) * 16] * 45 + [CIRCUITS * 4] * 25
PAPER_DRIVERS = len(_PROGRAMMES)
_STRIDE = 36  # has no factor in common with 95, so that a smaller cohort has about the same proportions


@dataclass(frozen=True)
class Lap:
    file: Path
    participant: str
    context: str
    recorded_at: datetime


def drivers(count: int) -> list[SimulatedPerson]:
    return SIMULATOR.people(count, seed=0)


def laps(count: int) -> list[Lap]:
    """Simulates those that the cache lacks. A changed simulator gets a new folder."""
    folder = CACHE / hashlib.sha256(SIMULATOR.trial(drivers(1)[0], HOME, 0)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    found = []
    for index, driver in enumerate(drivers(count)):
        for number, circuit in enumerate(_PROGRAMMES[index * _STRIDE % PAPER_DRIVERS]):
            file = folder / f"{driver.name}-{circuit}-{number}.json"
            if not file.exists():
                draft = folder / "draft"
                draft.write_bytes(SIMULATOR.trial(driver, circuit, number))
                draft.rename(file)
            found.append(Lap(file, driver.name, circuit, START + timedelta(hours=number)))
    return found


def write_index(folder: Path, listed: list[Lap]) -> None:
    """Make `folder` one that `subskill import` takes."""
    folder.mkdir()
    with (folder / "index.csv").open("w", newline="") as index:
        rows = csv.writer(index)
        rows.writerow(["file", "participant", "context", "recorded_at"])
        rows.writerows(
            [lap.file, lap.participant, lap.context, lap.recorded_at.isoformat()] for lap in listed
        )


if __name__ == "__main__":  # fills the cache beforehand
    print(f"{len(laps(10 * PAPER_DRIVERS)):,} laps are in {CACHE}.")
