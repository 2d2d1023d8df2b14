"""The model against its own equations: the fit is their minimum, and training finds known parameters
again."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from models.cohort import Cohort, Results, Trials
from models.sail.bases import REACH, LinearBases, alpha
from models.sail.model import SAIL, Sail
from sports.spec import DomainSpec
from tests.assessment.rowers import LAKE, SPEC, Rower, lake_model, modelled, records, rowers
from tests.models.sail.loss import at_one_moment, reconstruction_loss


@pytest.fixture
def person():
    return at_one_moment(lake_model().cohort(records(1, seed=9)))


def test_the_fit_is_the_minimum_of_the_reconstruction_loss(person):
    model = lake_model().trained
    loss, found = reconstruction_loss(model, person), model.fit(person).mean[0].clone()
    root = torch.linalg.cholesky(model.space.prior)
    at_fit, at_start = (torch.func.grad(loss)(latent) @ root for latent in (found, 0 * found))
    assert at_fit.norm() < 1e-2 * at_start.norm()


def test_the_fit_reads_trials_through_the_bases(rng):
    model = lake_model()
    person = model.cohort([Rower("new", power=1.5).record(rng, drills=False)])
    person.contexts[LAKE.key].metrics.fill_(torch.nan)
    state = model.trained.state()
    state["context.0.bases.novices"][0] = state["context.0.bases.expert"]  # power now changes no trajectory
    before, after = (trained.fit(person).mean[0, 0] for trained in (model.trained, Sail.load(state)))
    assert before > 1 > 0.5 > after


def test_every_coordinate_of_the_embedding_carries_something_of_its_own():
    model = lake_model()
    space = model.trained.space
    embeddings = model.trained.fit(model.cohort(records(30, seed=9))).mean @ space.embedding.flatten(0, 1).T
    assert torch.linalg.svdvals(embeddings[:, space.measured] / 30**0.5).min() > 0.3


def drawn(model, people, trials, generator):
    """A cohort from the model's own equations, and its true latent vectors."""
    shared, context = model.shared, model.contexts[LAKE.key]

    def normal(covariance, count):
        noise = torch.randn(count, len(covariance), generator=generator, dtype=torch.float64)
        return noise @ torch.linalg.cholesky(covariance).T

    latent, (_, shown, habits) = normal(shared.slices.prior, people), shared.slices.parts
    period = torch.arange(people).repeat_interleave(trials)
    noise = normal(shared.variance.context, people)[period] + normal(shared.variance.trial, len(period))
    pairs = zip(latent[period], noise, strict=True)
    blends = [
        context.bases.blend(alpha(shown @ x)[:, None], shared.on_channels @ (habits @ x + e))
        for x, e in pairs
    ]
    jitter = (
        torch.randn(len(period), *blends[0].shape, generator=generator) * context.bases.noise.sum(0).sqrt()
    )
    offsets, drills = context.local.offsets, shared.drills
    metrics = shared.features.in_units(
        offsets + (latent[period] @ context.loadings.T + noise)[:, : len(offsets)]
    )
    results = drills.centre + drills.spread * (
        latent @ drills.loadings.T + normal(drills.noise.diag(), people)
    )
    results = results.where(metrics[0].isnan(), torch.nan)
    days, everyone, columns = torch.zeros(len(period)).double(), torch.arange(people), lake_model().columns
    own = Trials((torch.stack(blends) + jitter).float(), metrics, period, days, torch.zeros(len(period), 0))
    own = replace(own, conditions=torch.from_numpy(columns.declared([{}] * len(period))))
    dated, counts = Results(results, days[:people], everyone), (~results.isnan()).double()
    return Cohort({LAKE.key: own}, results, counts, everyone, columns.shows, dated, columns.design), latent


def test_training_recovers_the_parameters_of_data_that_the_model_drew():
    true = lake_model().trained
    cohort, latent = drawn(true, 300, 4, torch.Generator().manual_seed(0))
    found = SAIL.train(cohort, 0, "cpu", lambda _: None)
    assert found.space.visible.tolist() == true.space.visible.tolist() == [True, True, False, False]
    assert abs(found.slices.prior[0, 1] - true.slices.prior[0, 1]) < 0.12

    scale = true.contexts[LAKE.key].bases.noise.sum(0).sqrt().nan_to_num(1)
    belief, best = found.fit(cohort), true.fit(cohort)
    for k in (0, 1):
        ours, theirs = (
            (m.contexts[LAKE.key].bases.gaps[k] / scale).flatten() / (2 * REACH) for m in (found, true)
        )
        assert (ours - theirs).norm() < 0.25 * theirs.norm()
        errors = (belief.mean[:, k] - latent[:, k]) / belief.covariance[:, k, k].sqrt()
        assert 0.8 < (errors.abs() < 1.645).double().mean() < 0.98
        ours, theirs = torch.stack([latent[:, k], belief.mean[:, k], best.mean[:, k]]).corrcoef()[0, 1:]
        assert ours > max(theirs - 0.02, 0.85)


def test_swaps_keep_a_slice_off_each_metric_of_another_subskill(rng):
    """The catch has two metrics. Among twelve people, how they disagree goes with power by chance."""
    stated = SPEC.model_dump()
    stated["metrics"]["splash"] = {"better": "lower"}
    stated["subskills"]["catch"]["metrics"].append("splash")
    spills = []
    for seed in range(5):
        people = records(12, seed, trials=1)
        for rower, person in zip(rowers(12, seed), people, strict=True):
            person.trials[0].metrics["splash"] = 8 - rower.catch + rng.normal(0, 1)
        model = modelled(people, spec=DomainSpec.model_validate(stated)).trained
        spills.append(model.shared.slices.loadings[1:3, 0].abs().mean())
    assert np.mean(spills) < 0.035


def test_a_habit_that_goes_with_a_subskill_by_chance_stays_out_of_its_basis(rng):
    club = [replace(rower, habit=0.5 * rower.power + 0.87 * rower.habit) for rower in rowers(16, seed=1)]
    bases = modelled([rower.record(rng, 6) for rower in club]).trained.contexts[LAKE.key].bases
    credited = bases.gaps[0, :, 1].mean() / (2 * REACH)
    plain = 3 * np.polyfit([rower.power for rower in club], [rower.habit for rower in club], 1)[0]
    assert abs(credited) < plain / 2


def test_a_gap_that_is_a_warp_moves_a_person_s_own_feature():
    """The expert's step comes two points sooner than the novice's, and this person's is steeper than
    either."""
    points = torch.arange(80.0)[:, None].expand(-1, 2)

    def step(at, width):
        return torch.sigmoid((points - at) / width)

    nothing = torch.zeros(0)
    bases = LinearBases(step(39, 2), step(41, 2)[None], nothing, nothing, nothing)
    own, true = step(42, 1).double(), step(40, 1)
    moved, added = bases.altered(own, torch.ones(1, 80).double()), own + bases.gaps[0]
    assert (moved - true)[:, 0].norm() < (added - true)[:, 0].norm() / 2


@pytest.mark.parametrize(("curvature", "least", "most"), [(0, 0.8, 1.7), (1, 2.5, 10)])
def test_the_weak_gain_more_from_the_same_step_if_the_cohort_shows_it(rng, curvature, least, most):
    people = []
    for rower in rowers(40, seed=1):
        people.append(replace(rower, power=0).record(rng, drills=False))
        for trial in people[-1].trials:
            trial.aligned["time"] *= 1 + 0.05 * curvature * np.exp(-rower.catch / 2)
            trial.metrics["duration"] = trial.aligned["time"][-1]
    model = modelled(people).trained
    step = model.space.steps[1]
    weak, strong = (model.gain(LAKE.key, level * step, (level + 1) * step)[0] for level in (-2, 1))
    assert least < weak / strong < most
