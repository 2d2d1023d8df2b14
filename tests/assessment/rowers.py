"""Simulated rowers as ready-made records, with a subskill for each way in which one can be measured."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count

import numpy as np

from assessment.extension import extend
from assessment.fitting import fit
from assessment.model import RECIPES
from assessment.records import Context, Drill, Person, TrialRecord
from assessment.skill import skill
from assessment.training import TrainingSettings, assemble, train
from sports.layout import Axis, Layout, Segment
from sports.spec import DomainSpec

SPEC = DomainSpec.model_validate(
    {
        "axis": "distance",
        "channels": {
            "speed": {"unit": "m/s", "minimum": 0, "rate_of": "distance"},
            "blade_angle": {"unit": "deg"},
            "effort": {"unit": "%", "minimum": 0, "maximum": 100},
        },
        "metrics": {
            "erg_watts": {"better": "higher"},
            "catch_slip": {"better": "lower"},
            "calm_test": {"better": "higher"},
            "rules_test": {"better": "higher"},
        },
        "subskills": {
            "power": {"metrics": ["erg_watts"]},  # a drill, and it shapes trials
            "catch": {"metrics": ["catch_slip"]},  # measured in every trial
            "calm": {"metrics": ["calm_test"]},  # a drill, and it leaves no trace
            "rules": {"metrics": ["rules_test"]},  # never measured
        },
        "conditions": {"water": {"values": ["flat", "rough"]}, "wind": {"unit": "m/s"}},
    }
)
START = datetime(2026, 1, 1, tzinfo=UTC)
DISTANCE = np.linspace(0, 500, 81)
SEGMENTS = [Segment(name=f"leg {n + 1}", start=125 * n, end=125 * (n + 1)) for n in range(4)]
LAYOUT = Layout(axis=Axis(name="distance", unit="m", values=DISTANCE.tolist()), segments=SEGMENTS)
LAKE, RIVER = Context(0, "lake", LAYOUT), Context(1, "river", LAYOUT)
POOL = Context(2, "pool", LAYOUT)  # where power earns no time

_ids = count(1)


@dataclass(frozen=True)
class Rower:
    name: str
    power: float = 0.0
    catch: float = 0.0
    calm: float = 0.0
    habit: float = 0.0
    weak_leg: int | None = None  # where their power is two standard deviations lower

    def piece(self, rng, context=LAKE, day=0.0, water="flat", wind=0.0, declared=False):
        power, catch = np.array([self.power, self.catch]) + rng.normal(0, 0.25, 2)
        power = power - 2 * (self.weak_leg == DISTANCE // 125)
        wave = np.sin(2 * np.pi * (3 + context.key) * DISTANCE / 500)
        noise = rng.standard_normal((3, len(DISTANCE)))
        speed = (
            4.5
            - 0.4 * context.key
            + 0.5 * wave
            + 0.15 * power * (1 + wave) * (context != POOL)
            + 0.06 * catch * (1 - wave)
        )
        speed = (speed + 0.05 * noise[0]) * (0.8 if water == "rough" else 1) * (1 - wind / 100)
        aligned = {
            "speed": speed,
            "blade_angle": (40 + 4 * catch) * wave + 3 * self.habit + 2 * noise[1],
            "effort": np.clip(85 + 20 * wave + 6 * power + 3 * noise[2], 0, 100),
            "time": np.r_[0, np.cumsum(2 * np.diff(DISTANCE) / (speed[1:] + speed[:-1]))],
        }
        metrics = {"duration": aligned["time"][-1], "catch_slip": 8 - catch + rng.normal(0, 0.2)}
        conditions = {"water": water, "wind": wind} if declared else {}
        return TrialRecord(next(_ids), context.key, START + timedelta(days=day), aligned, metrics, conditions)

    def drill(self, rng, day=0.0):
        power, calm = np.array([self.power, self.calm]) + rng.normal(0, 0.4, 2)
        return Drill(START + timedelta(days=day), {"erg_watts": 300 + 30 * power, "calm_test": 50 + 9 * calm})

    def record(self, rng, trials=4, context=LAKE, drills=True, day=0.0, **conditions):
        pieces = [self.piece(rng, context, day + n / 100, **conditions) for n in range(trials)]
        return Person(self.name, pieces, [self.drill(rng, day)] * drills)

    def better(self, **rises):
        return replace(self, **{name: getattr(self, name) + rise for name, rise in rises.items()})


def rowers(people, seed):
    """Their subskills go together, so that the traceless one can be guessed from the others."""
    rng = np.random.default_rng(seed)
    skills = 0.65 * rng.standard_normal((people, 1)) + 0.76 * rng.standard_normal((people, 3))
    return [Rower(f"r{seed}-{n}", *row, rng.standard_normal()) for n, row in enumerate(skills)]


def records(people, seed, **options):
    rng = np.random.default_rng([seed, 1])
    return [rower.record(rng, **options) for rower in rowers(people, seed)]


def joined(*parts):
    return Person(parts[0].name, [t for p in parts for t in p.trials], [d for p in parts for d in p.drills])


def training(people, kept=None, **settings):
    return train(SPEC, [LAKE, RIVER, POOL], people, TrainingSettings(**settings), kept)


def modelled(people, contexts=(LAKE, RIVER, POOL), spec=SPEC):
    """With no held-out report, which takes four more trainings."""
    return assemble(spec, contexts, people, RECIPES["default"], TrainingSettings())


@cache
def lake_model():
    return training(records(60, seed=0, trials=6)).model


def after(model, people):
    """Once the jobs that follow their uploads are done."""
    return extend(model, [LAKE, RIVER, POOL], people)


def position(model, person, last=None):
    return assess(model, person, last).percentile.position


def assess(model, person, last=None):
    return skill(model, fit(model, person, last))


def score(model, person, subskill, last=None):
    return assess(model, person, last).subskills[subskill].score
