"""Section 5.4 of the paper, from a school's lessons: does an embedding help to predict what a coach says?

With `--domain`, it runs on your own lessons. Without, it first records a simulated coach's lessons, which
show nothing about real coaches. It needs scikit-learn, so run it in the server's environment:

    .venv/bin/python examples/coaching_model.py [--domain racing]
"""

import argparse
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sports.racing.simulator import LapSimulator
from sports.simulator import SimulatedPerson
from subskill_client import Client, Domain
from subskill_client.answers import Debrief
from subskill_client.api import Array, Json

SIMULATOR = LapSimulator()
CIRCUIT = SIMULATOR.contexts[0]
START = datetime(2025, 1, 6, tzinfo=UTC)
LAP = timedelta(minutes=2)
FOLDS = 5

INSTRUCTIONS = {
    "vehicle_handling": "carry more speed",
    "gaze_control": "look further ahead",
    "know_how": "use the whole track",
    "control_inputs": "be smoother",
    "perceptual_ability": "brake later",
}
COACH_NOISE, GOOD_ENOUGH = 0.4, -0.3  # in standard deviations of skill


def simulated_coach(driver: SimulatedPerson, rng: np.random.Generator) -> str:
    """Speak to whichever subskill looks weakest on this lap, if any looks weak."""
    seen = {subskill: driver.skills[subskill] + rng.normal(0, COACH_NOISE) for subskill in INSTRUCTIONS}
    weakest = min(seen, key=lambda subskill: seen[subskill])
    return INSTRUCTIONS[weakest] if seen[weakest] < GOOD_ENOUGH else "carry on"


def simulated_school(client: Client, size: argparse.Namespace) -> Domain:
    """Train a model on some drivers, and record a lesson before each of the other drivers' last laps."""
    domain = client.put_domain(f"simulated-coaching-{size.cohort}x{size.previous}", {"preset": "racing"})
    drivers, rng = SIMULATOR.people(size.cohort + size.coached, seed=0), np.random.default_rng(0)

    def drive(driver: SimulatedPerson, laps: int) -> None:
        for lap in range(laps):
            body = SIMULATOR.trial(driver, CIRCUIT, lap)
            domain.participant(driver.name).upload(body, CIRCUIT, recorded_at=START + lap * LAP)

    if domain.describe()["current_model"] is None:
        for driver in drivers[: size.cohort]:
            drive(driver, size.previous)
            domain.participant(driver.name).add_drills(SIMULATOR.drills(driver, 0), measured_at=START)
        domain.train()
    segment = domain.context(CIRCUIT)["segments"][0]["name"]
    for driver in drivers[size.cohort :]:
        drive(driver, size.laps)
        for lap in range(size.previous, size.laps):
            items = [{"segment": segment, "cause": simulated_coach(driver, rng)}]
            moment = START + lap * LAP - timedelta(seconds=1)
            domain.participant(driver.name).add_lesson(CIRCUIT, items, given_at=moment)
    return domain


def debrief_features(debrief: Debrief) -> Json:
    """Return how far each fact is from the reference's, on average over the segments."""
    gaps = defaultdict(list)
    for segment in debrief["segments"]:
        for name, fact in segment["facts"].items():
            if fact["reference"] is not None:
                gaps[name].append(fact["own"] - fact["reference"])
    return {name: float(np.mean(each)) for name, each in gaps.items()}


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
    parser.add_argument("--domain", help="use its lessons, and simulate nothing")
    parser.add_argument("--label", choices=("cause", "drill", "segment"), default="cause", help="to predict")
    options = parser.parse_args()

    with Client() as client:
        domain = client.domain(options.domain) if options.domain else simulated_school(client, options)
        rows = domain.lesson_rows(last=options.previous)
        labels = {"cause": rows["cause"], "drill": rows["drill"], "segment": rows["segment"]}[options.label]
        used = (rows["trials"] > 0) & ~rows["seen_in_training"] & (labels != "")
        said, people = labels[used], rows["participant"][used]
        if len(set(people)) < FOLDS or len(set(said)) < 2:
            raise SystemExit(
                f"This needs a model, and lessons with different values of {options.label} to {FOLDS} people "
                "whose later trials it has not learned from. Train one with `until` before those lessons."
            )
        # What a debrief knew when each lesson was given, for the two rivals of the embedding.
        debriefs = [
            domain.participant(person).debrief(context, until=f"{moment}Z")
            for person, context, moment in zip(
                people, rows["context"][used], rows["given_at"][used], strict=True
            )
        ]

    vectors = DictVectorizer(sparse=False).fit_transform
    inputs = {
        "nothing": np.zeros((len(said), 1)),
        "lap time": vectors([{each["context"]: each["usual"] or 0.0} for each in debriefs]),
        "embedding": rows["embedding"][used],
        "debrief": vectors([debrief_features(each) for each in debriefs]),
    }
    whose = f"The lessons in {domain.name}" if options.domain else "A simulated coach's lessons"
    print(f"{whose}: {len(said)} instructions to {len(set(people))} people.")
    print(f"Mean (standard error) over {FOLDS} folds of held-out people.\n")
    print(f"{'Given':26}{'Weighted F1':15}{'Macro F1':15}Accuracy")
    results = {name: held_out_scores(given, said, people) for name, given in inputs.items()}
    results["embedding less lap time"] = results["embedding"] - results["lap time"]
    for name, scores in results.items():
        means, errors = scores.mean(axis=0), scores.std(axis=0, ddof=1) / np.sqrt(FOLDS)
        print(f"{name:26}" + "    ".join(f"{m:.2f} ({e:.2f})" for m, e in zip(means, errors, strict=True)))


if __name__ == "__main__":
    main()
