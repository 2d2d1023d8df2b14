"""Builds the bases of a context that came after training."""

from collections.abc import Mapping

import torch
from torch import Tensor

from models.cohort import Cohort
from models.recipe import Belief
from models.sail import contexts
from models.sail.features import Summary, reader_for
from models.sail.offsets import Mixed
from models.sail.parts import Context, Local, Shared


def build(shared: Shared, built: Mapping[int, Context], key: int, cohort: Cohort, elsewhere: Belief) -> Local:
    """Training's last steps again, among people whom their other trials and their drills describe."""
    transfer, features, trials = shared.transfer, shared.features, cohort.contexts[key]
    people, person = cohort.weights(), cohort.person[trials.period]
    raw = Summary.of(trials.trajectories, trials.period, people, torch.ones(len(person)))
    encoding = transfer.encoder(raw.mean, raw.scatter.nanmean(0))
    record = contexts.local_record(
        trials, person, features.transform, transfer.conditions, transfer.condition_slopes, encoding
    )
    study = contexts.Study.of(trials, people, person, features.transform, encoding, record)
    reader = reader_for(transfer.shapes, study.summary, encoding)
    values = features(study.trials.metrics, study.amounts(reader))
    study, values = study.without_outliers(values, shared.variance.trial.diagonal().sqrt())
    cells = study.cells(values, 0)
    prior = elsewhere.mean, elsewhere.covariance
    known = Mixed(cells, shared.variance, shared.slices.features, *prior).solve(transfer.difficulty)
    others = {other: context.local for other, context in built.items()}
    return contexts.build(shared, study, reader, cells, known, sibling_of(key, cohort, others), share=0)


def sibling_of(key: int, cohort: Cohort, built: Mapping[int, Local]) -> Local | None:
    """The fullest context on the same course."""
    courses, points = cohort.design.courses, cohort.contexts[key].trajectories.shape[1]
    same = (local for other, local in built.items() if key in courses and courses.get(other) == courses[key])
    return max((s for s in same if len(s.bases.expert) == points), key=lambda s: int(s.people), default=None)


def effects_of(gram: Tensor, products: Tensor) -> tuple[Tensor, Tensor]:
    """Least squares, with its variances.

    Rain can be worth twenty standard deviations, so it is barely shrunk.
    """
    return torch.linalg.solve(gram + torch.eye(len(gram)) / 100, products), 1 / gram.diagonal()
