"""Section 5.4 of the paper over HTTP: do an embedding or a debrief help to predict what a coach says?

The drivers and the coach are simulated. This shows how to run the experiment, and nothing about real coaches.
It needs the simulator and scikit-learn, so run it in the server's environment:

    .venv/bin/python examples/coaching_model.py
"""

import argparse
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sports.racing.simulator import LapSimulator
from sports.simulator import SimulatedPerson
from subskill_client import Client, Domain
from subskill_client.arrays import Array

SIMULATOR = LapSimulator()
CIRCUIT = SIMULATOR.contexts[0]
START = datetime(2025, 1, 6, tzinfo=UTC)
LAP = timedelta(minutes=2)
FOLDS = 5
FACTS = (
    *("brake_point", "braking_strength", "minimum_speed", "line_width", "gaze"),
    *("coasting", "throttle_point", "full_throttle", "throttle_lift"),
)

INSTRUCTIONS = {
    "vehicle_handling": "carry more speed",
    "gaze_control": "look further ahead",
    "know_how": "use the whole track",
    "control_inputs": "be smoother",
    "perceptual_ability": "brake later",
}
COACH_NOISE, GOOD_ENOUGH = 0.4, -0.3  # in standard deviations of skill


class Lap(NamedTuple):
    instruction: str
    previous_lap_time: float
    true_skills: list[float]
    debrief: list[float]


def simulated_coach(driver: SimulatedPerson, rng: np.random.Generator) -> str:
    """Speaks to whichever subskill looks weakest on this lap, if any looks weak."""
    seen = {subskill: driver.skills[subskill] + rng.normal(0, COACH_NOISE) for subskill in INSTRUCTIONS}
    weakest = min(seen, key=lambda subskill: seen[subskill])
    return INSTRUCTIONS[weakest] if seen[weakest] < GOOD_ENOUGH else "nothing"


def drive(domain: Domain, driver: SimulatedPerson, laps: int) -> list[tuple[int | None, float]]:
    """Upload laps, and return each one's id and time."""
    person = domain.participant(driver.name)
    uploads = (
        person.upload(SIMULATOR.trial(driver, CIRCUIT, lap), CIRCUIT, recorded_at=START + lap * LAP)
        for lap in range(laps)
    )
    return [(trial["id"], trial["duration"]) for upload in uploads for trial in upload["trials"]]


def debrief_features(domain: Domain, driver: SimulatedPerson, before: int) -> list[float]:
    """How far each fact is from the expert's over all corners, in the debrief of the laps before one."""
    debrief = domain.participant(driver.name).debrief(
        CIRCUIT, until=START + (before - 1) * LAP, against="expert"
    )
    gaps: dict[str, list[float]] = {name: [] for name in FACTS}
    for corner in debrief["segments"]:
        for name, fact in corner["facts"].items():
            if name in gaps and fact["reference"] is not None:
                gaps[name].append(fact["own"] - fact["reference"])
    return [float(np.mean(each)) if each else 0.0 for each in gaps.values()]


def coach(domain: Domain, drivers: list[SimulatedPerson], laps: int, previous: int) -> dict[int | None, Lap]:
    """By trial id, the coached laps that have enough laps before them."""
    rng, coached = np.random.default_rng(0), {}
    for driver in drivers:
        driven, skills = drive(domain, driver, laps), [driver.skills[name] for name in INSTRUCTIONS]
        for index in range(previous, len(driven)):
            lap_time = float(np.mean([seconds for _, seconds in driven[index - previous : index]]))
            coached[driven[index][0]] = Lap(
                simulated_coach(driver, rng), lap_time, skills, debrief_features(domain, driver, index)
            )
    return coached


def held_out_scores(features: Array, said: NDArray[np.str_], drivers: NDArray[np.str_]) -> Array:
    """One row a fold. Folds hold out whole drivers: a model that had met one could just recognise them."""
    scores = []
    for known, new in GroupKFold(FOLDS).split(features, said, drivers):
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        guessed = model.fit(features[known], said[known]).predict(features[new])
        f1 = [f1_score(said[new], guessed, average=average) for average in ("weighted", "macro")]
        scores.append([*f1, accuracy_score(said[new], guessed)])
    return np.array(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohort", type=int, default=24, help="drivers whom the skill model learns from")
    parser.add_argument("--coached", type=int, default=80, help="other drivers, who are coached")
    parser.add_argument("--laps", type=int, default=6, help="of each coached driver")
    parser.add_argument("--previous", type=int, default=4, help="laps that a prediction may use")
    size = parser.parse_args()
    drivers = SIMULATOR.people(size.cohort + size.coached, seed=0)

    with Client() as client:
        domain = client.put_domain(f"simulated-coaching-{size.cohort}x{size.previous}", {"preset": "racing"})
        model = domain.describe()["current_model"]
        if model is None:
            for driver in drivers[: size.cohort]:
                drive(domain, driver, size.previous)
                domain.participant(driver.name).add_drills(SIMULATOR.drills(driver, 0), measured_at=START)
            model = domain.train()
        coached = coach(domain, drivers[size.cohort :], size.laps, size.previous)
        rows = domain.trial_embeddings(model, last=size.previous)

    used = np.isin(rows["trial"], np.array(list(coached))) & ~rows["seen_in_training"]
    laps = [coached[trial] for trial in rows["trial"][used]]
    said = np.array([lap.instruction for lap in laps])
    inputs = {
        "nothing": np.zeros((len(laps), 1)),
        "lap time": np.array([[lap.previous_lap_time] for lap in laps]),
        "embedding": rows["embedding"][used],
        "debrief": np.array([lap.debrief for lap in laps]),
        "true skills": np.array([lap.true_skills for lap in laps]),  # the ceiling: only a simulation has them
    }
    print(f"A simulated coach's instructions on {len(laps)} laps of {size.coached} simulated drivers.")
    print(f"Mean (standard error) over {FOLDS} folds of held-out drivers.\n")
    print(f"{'Given':26}{'Weighted F1':15}{'Macro F1':15}Accuracy")
    results = {
        name: held_out_scores(given, said, rows["participant"][used]) for name, given in inputs.items()
    }
    results["embedding less lap time"] = results["embedding"] - results["lap time"]
    for name, scores in results.items():
        means, errors = scores.mean(axis=0), scores.std(axis=0, ddof=1) / np.sqrt(FOLDS)
        print(f"{name:26}" + "    ".join(f"{m:.2f} ({e:.2f})" for m, e in zip(means, errors, strict=True)))


if __name__ == "__main__":
    main()
