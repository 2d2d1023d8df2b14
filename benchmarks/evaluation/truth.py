"""What only simulated people can show: each method's answers against the truth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from assessment.evaluation.measures import cosine, in_deviations, mean
from assessment.evaluation.methods import Assess, Effect, Fold, within
from assessment.records import Person
from assessment.skill import bounded
from assessment.statistics import spearman
from benchmarks.evaluation.simulation import RAISE, STUDIED_PEOPLE, STUDIED_TRIALS, Simulation
from sports.catalogue import sport_of
from sports.signals import Array, Channels
from sports.spec import TIME

FEW, MANY = 4, 16


@dataclass(frozen=True)
class Truth:
    simulation: Simulation
    fold: Fold

    @cached_property
    def subskills(self) -> list[str]:
        return list(self.fold.columns.spec.subskills)

    @cached_property
    def skills(self) -> Array:
        """[U, K]"""
        return np.array([[person.skills[k] for k in self.subskills] for person in self.simulation.truth])

    def people(self, trials: slice, drills: bool = True) -> list[Person]:
        at_home = (within(person, self.fold.trained) for person in self.simulation.tested)
        return [Person(person.name, person.trials[trials], person.drills * drills) for person in at_home]

    def lines(self, scores: Array) -> Array:
        """[2, K] The slope and intercept that read true skill off each score, as no scale is the true one."""
        pairs = zip(np.nan_to_num(scores).T, self.skills.T, strict=True)
        return np.array([np.polyfit(x, y, 1) if np.ptp(x) else [np.nan] * 2 for x, y in pairs]).T

    @cached_property
    def effects(self) -> dict[str, list[Effect]]:
        """What raising each subskill really does to each studied person, with their noise held still."""
        before = list(map(self._typical, self.people(slice(STUDIED_TRIALS))[:STUDIED_PEOPLE]))
        return {
            name: [
                (new[0] - old[0], new[1] - old[1])
                for old, new in zip(before, map(self._typical, own), strict=True)
            ]
            for name, own in self.simulation.raised.items()
        }

    @cached_property
    def ceilings(self) -> dict[str, Array]:
        """[studied] The cosine between each true effect, as these trials show it, and its noiseless self.

        Sensors sample on their own clock, so their noise does not hold still when the movement changes.
        """
        found = {}
        for name, raised in self.simulation.raised.items():
            pairs = zip(self.people(slice(STUDIED_TRIALS)), raised, strict=False)
            changes = (self._deviations(new) - self._deviations(old) for old, new in pairs)
            noise = [mean(own.var(0, ddof=1)) / len(own) / mean(own.mean(0) ** 2) for own in changes]
            found[name] = np.sqrt(1 - np.array(noise))
        return found

    def _deviations(self, person: Person) -> Array:
        trajectories = self.fold.columns.trajectories([trial.aligned for trial in person.trials])
        return in_deviations(self.fold, self.fold.trained[0], trajectories)

    def _typical(self, person: Person) -> Effect:
        (trials,) = self.fold.columns.cohort([person]).contexts.values()
        return trials.trajectories.nanmean(0).double().numpy(), float(trials.metrics[:, -1].nanmean())

    def measure(self, assess: Assess, reads_drills: bool) -> dict[str, float]:
        """Every method gets the same trials, and drills only for the figure that says so."""
        found, many = {}, assess(self.people(slice(MANY), drills=False))
        few = assess(self.people(slice(FEW), drills=False))
        for case, answers in (("many", many), ("few", few)):
            if answers.predict and self.fold.untrained:
                found[f"untrained/{case}"] = self.gap_closed(answers.predict(self.fold.untrained))
        if many.scores is None:
            return found
        scores = {"many": many.scores, "few": few.scores}
        if self.simulation.tested[0].drills:
            scores["drills"] = (
                assess(self.people(slice(MANY))).scores if reads_drills else self._blend(many.scores)
            )
        for case, own in scores.items():
            assert own is not None
            ranked = dict(zip(self.subskills, spearman(own.T, self.skills.T), strict=True))
            found |= {f"score/{case}/{name}": ranked[name] for name in self.effects}

        # Assessed from trials whose noise the true effects do not share.
        improve = assess(self.people(slice(-FEW, None), drills=False)[:STUDIED_PEOPLE]).improve
        assert improve
        points = RAISE / self.lines(many.scores)[0]
        for k, name in enumerate(self.subskills):
            if np.isfinite(points[k]):
                drawn = [improve(self.fold.trained[0], u, k, points[k]) for u in range(STUDIED_PEOPLE)]
                found |= self.what_ifs(name, drawn)
        return found

    def _blend(self, scores: Array) -> Array:
        """For a method that reads no drills: its scores and the drills, weighted to best fit the truth."""
        results = self.fold.columns.cohort(self.people(slice(0))).drills.numpy()
        blends = []
        for own, shown, truth in zip(scores.T, self.fold.columns.shows.numpy(), self.skills.T, strict=True):
            inputs = np.nan_to_num(np.column_stack([np.ones(len(own)), own, results[:, shown]]))
            blends.append(inputs @ np.linalg.lstsq(inputs, truth)[0])
        return np.column_stack(blends)

    def what_ifs(self, name: str, drawn: list[Effect]) -> dict[str, float]:
        gain = mean([gain for _, gain in drawn])
        if name not in self.effects:
            return {"traceless/gain": abs(gain)}
        real = self.effects[name]
        gains = np.array([[effect[1] for effect in effects] for effects in (drawn, real)])
        ours, theirs = (
            in_deviations(self.fold, self.fold.trained[0], np.array([e[0] for e in s])) for s in (drawn, real)
        )
        cosines = list(map(cosine, ours, theirs))
        moved = self._metrics_moved([change for change, _ in drawn])
        own = moved.pop(name)
        return {
            f"cosine/{name}": mean(cosines) / mean(self.ceilings[name]),
            f"noisy_cosine/{name}": mean(cosines),
            f"gain/{name}": gain,
            f"true_gain/{name}": mean(gains[1]),
            f"gain_error/{name}": mean(np.abs(gains[0] - gains[1])) / mean(gains[1]),
            f"own_metrics/{name}": mean(own),
            f"other_metrics/{name}": mean([mean(np.abs(shifts)) for shifts in moved.values()]),
        }

    def gap_closed(self, predicted: Array) -> float:
        """A mean of a few trials is not the true mean, so its own variance comes off both errors."""
        context = self.fold.untrained
        assert context
        trials = self.fold.columns.cohort(self.simulation.tested[:STUDIED_PEOPLE]).contexts[context.key]
        usual = self.fold.frames[context.key].mean.numpy()
        squares = []
        for person in trials.period.unique().tolist():
            own = trials.trajectories[trials.period == person]
            centre = own.nanmean(0).numpy()
            misses = (predicted[person] - centre, usual - centre, own.numpy() - centre)
            ours, plain, within_person = (
                mean(in_deviations(self.fold, context, miss) ** 2) for miss in misses
            )
            squares.append(np.array([ours, plain]) - within_person / (len(own) - 1))
        ours, plain = np.mean(squares, 0).clip(min=0)
        return float(1 - np.sqrt(ours / plain))

    def _metrics_moved(self, changes: list[Array]) -> dict[str, Array]:
        """How far `changes` move each subskill's metrics on recorded trials, in cohort deviations."""
        columns = self.fold.columns
        sport = sport_of(columns.spec)

        def metrics(samples: Channels) -> Array:
            found = sport.measure(samples)
            return columns.signs * np.array([found.get(name, np.nan) for name in columns.metrics])

        pairs = zip(self.simulation.samples, changes, strict=True)
        shifts = np.array(
            [metrics(self._applied(samples, change)) - metrics(samples) for samples, change in pairs]
        )
        (trials,) = self.fold.training_cohort.contexts.values()
        people = torch.stack([trials.metrics[trials.period == u].nanmean(0) for u in trials.period.unique()])
        moved = (torch.from_numpy(shifts).nanmean(0) / people.std(0)).numpy()
        return dict(zip(self.subskills, (moved[shown] for shown in columns.shows.numpy()), strict=True))

    def _applied(self, samples: Channels, change: Array) -> Channels:
        along = samples[self.fold.columns.spec.axis]
        place, grid = along / along[-1], np.linspace(0, 1, len(change))
        change = np.nan_to_num(change)
        shifts = dict(zip(self.fold.columns.channels, change.T, strict=True)) | {TIME: change[:, -1].cumsum()}
        changed = {
            n: samples[n] + np.interp(place, grid, shift) for n, shift in shifts.items() if n in samples
        }
        return samples | bounded(self.fold.columns.spec, changed)
