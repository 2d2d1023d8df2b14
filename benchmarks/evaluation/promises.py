"""What the service promises beyond a best guess: intervals, evidence and alarms."""

from dataclasses import replace

import numpy as np

from assessment.change import change
from assessment.evaluation.measures import mean
from assessment.fitting import fit, fit_all
from assessment.model import Model
from assessment.records import Drill
from assessment.skill import predict, skill
from assessment.skill import scores as skill_scores
from assessment.what_if import By, what_if
from benchmarks.evaluation.simulation import RAISE, STUDIED_PEOPLE
from benchmarks.evaluation.truth import FEW, MANY, Truth

COUNTS = (MANY, FEW, 1)


def intervals(model: Model, truth: Truth) -> dict[str, float]:
    found, slope, intercept = {}, None, None
    measure = model.spec.performance.metric
    for count in COUNTS:
        fits = [fit(model, person) for person in truth.people(slice(count))]
        parts = [skill(model, fitted).subskills.values() for fitted in fits]
        bounds = [
            [(p.score.low, p.score.value, p.score.high) if p.score else [np.nan] * 3 for p in own]
            for own in parts
        ]
        low, value, high = np.array(bounds).transpose(2, 0, 1)
        if slope is None:
            slope, intercept = truth.lines(value)
        true_scores = (truth.skills - intercept) / slope
        covered = ((low <= true_scores) & (true_scores <= high)).mean(0)
        found |= {
            f"covered/{count}/{name}": share for name, share in zip(truth.subskills, covered, strict=True)
        }
        found[f"covered/{count}"], found[f"width/{count}"] = covered.mean(), mean(high - low)
        ranges = (predict(model, fitted, truth.fold.trained[0]).performance for fitted in fits)
        pairs = zip(ranges, truth.people(slice(count, None)), strict=True)
        found[f"next_trial/{count}"] = mean(
            [r.low <= p.trials[0].metrics[measure] <= r.high for r, p in pairs if p.trials]
        )
    return found


def traceless(model: Model, truth: Truth) -> dict[str, float]:
    """For people with no drill result."""
    names = [name for name in truth.subskills if name not in truth.effects]
    skills = (skill(model, fit(model, person)) for person in truth.people(slice(MANY), drills=False) if names)
    return {
        "traceless/observed": mean(
            [s.subskills[name].evidence == "observed" for s in skills for name in names]
        )
    }


def gain_intervals(model: Model, truth: Truth) -> dict[str, float]:
    scores = np.array(
        [skill_scores(model, fitted)[0][:-1] for fitted in fit_all(model, truth.people(slice(MANY)), MANY)]
    )
    points = dict(zip(truth.subskills, RAISE / truth.lines(scores)[0], strict=True))
    covered = []
    for index, person in enumerate(truth.people(slice(-FEW, None))[:STUDIED_PEOPLE]):
        fitted = fit(model, person)
        for name, effects in truth.effects.items():
            gain = what_if(model, fitted, truth.fold.trained[0], {name: By(np.nan_to_num(points[name]))}).gain
            covered.append(gain.low <= effects[index][1] <= gain.high)
    return {"gain_covered": mean(covered)}


def false_alarms(model: Model, truth: Truth) -> dict[str, float]:
    """Nobody changes. Each does the drills once with each half of their trials."""
    found = {}
    for half in (FEW, MANY // 2):
        alarms = []
        for person, results in zip(
            truth.people(slice(2 * half)), truth.simulation.second_drills, strict=True
        ):
            middle, end = person.trials[half - 1].recorded_at, person.trials[-1].recorded_at
            retested = replace(person, drills=[*person.drills, Drill(end, results)])
            alarms.append(change(model, retested, middle, end).changed)
        found[f"false_alarms/{half}"] = mean(alarms)
    return found


def promises(model: Model, truth: Truth) -> dict[str, float]:
    checks = (intervals, traceless, gain_intervals, false_alarms)
    return {name: value for check in checks for name, value in check(model, truth).items()}
