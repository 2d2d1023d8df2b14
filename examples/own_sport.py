"""From CSV files, a spec and some of a coach's marks, to a debrief for someone whom nobody has marked.

The sport is the squat, which is not built in: squat.json is all that the service knows of it. The lifters
and their coach are simulated. Needs only subskill-client.

    python examples/own_sport.py                 # does it all through the client
    python examples/own_sport.py --write lifts   # only writes the files, for the command line or the page
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path

import numpy as np

from subskill_client import Client

SPEC = json.loads(Path(__file__).with_name("squat.json").read_text())
DOMAIN, CONTEXT, NEWCOMER = "simulated-squats", "back-squat", "sim-new"
LIFTERS, REPETITIONS, MARKED = 16, 6, 3
RATE = 50  # samples a second


def simulate_set(path: Path, depth: float, balance: float, rng: np.random.Generator) -> list[float]:
    """Writes one set as a sensor would, and returns the coach's marks. Skills are in standard deviations."""
    knee, drift, marks = [], [], []
    for _ in range(REPETITIONS):
        shallow = max(14 - 6 * depth + rng.normal(0, 2), 0)
        forward = max(4 - 1.5 * balance + rng.normal(0, 0.5), 0)
        down, up, rest = (round(RATE * rng.uniform(0.8, 1.2) * seconds) for seconds in (1.6, 1.1, 1.5))
        phase = np.r_[np.zeros(rest), np.linspace(0, 1, down, endpoint=False), np.linspace(1, 2, up)]
        knee.append(175 - (95 - shallow) * np.sin(phase * np.pi / 2) ** 2)
        drift.append(forward * np.sin(phase * np.pi) ** 2 * np.where(phase > 1, 1, 0.25))
        marks.append(float(np.clip(round(10 - shallow / 8 - forward / 2 + rng.normal(0, 0.5)), 0, 10)))
    columns = np.c_[np.concatenate(knee), np.concatenate(drift)]
    columns += rng.normal(0, [0.4, 0.1], columns.shape)
    rows = np.c_[np.arange(len(columns)) / RATE, columns]
    np.savetxt(path, rows, "%.2f", ",", header="Time (s),Knee angle (deg),Bar drift (cm)", comments="")
    return marks


def write(folder: Path) -> None:
    """A file for each lifter, index.csv, and ratings.csv with the few repetitions that the coach watched."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    lifters = {f"sim-{number:02}": rng.normal(size=2) for number in range(1, LIFTERS + 1)}
    index, ratings = ["file,participant,context"], ["participant,file,repetition,rating"]
    for name, (depth, balance) in (lifters | {NEWCOMER: np.array([1.5, -1.5])}).items():
        marks = simulate_set(folder / f"{name}.csv", depth, balance, rng)
        index.append(f"{name}.csv,{name},{CONTEXT}")
        if name != NEWCOMER:
            ratings += [
                f"{name},{name}.csv,{number},{mark:g}" for number, mark in enumerate(marks[:MARKED], 1)
            ]
    (folder / "index.csv").write_text("\n".join(index))
    (folder / "ratings.csv").write_text("\n".join(ratings))


def assess(folder: Path) -> None:
    def sheet(name: str) -> list[dict[str, str]]:
        return list(csv.DictReader((folder / name).read_text().splitlines()))

    with Client() as client:
        squats, trials = client.put_domain(DOMAIN, SPEC), {}
        for row in sheet("index.csv"):
            upload = squats.participant(row["participant"]).upload(folder / row["file"], row["context"])
            trials[row["file"]] = [trial["id"] for trial in upload["trials"]]
        for row in sheet("ratings.csv"):
            if trial := trials[row["file"]][int(row["repetition"]) - 1]:
                lifter = squats.participant(row["participant"])
                lifter.update_trial(trial, metrics={"rating": float(row["rating"])})
        if squats.describe()["current_model"] is None:
            squats.train()

        newcomer = squats.participant(NEWCOMER)
        print("A simulated lifter with good depth and poor balance, whom the coach has not marked:")
        for name, subskill in newcomer.skill()["subskills"].items():
            if score := subskill["score"]:
                print(f"  {name:8} {score['value']:4.0f}  ({score['low']:.0f} to {score['high']:.0f})")
        debrief = newcomer.debrief(CONTEXT)
        print(debrief["summary"])
        for item in debrief["focus"]:
            print(f"Work on {item['subskill']} in the {item['segment']}. {item['advice']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--write", type=Path, metavar="FOLDER")
    if folder := parser.parse_args().write:
        write(folder)
        return
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        assess(Path(scratch))


if __name__ == "__main__":
    main()
