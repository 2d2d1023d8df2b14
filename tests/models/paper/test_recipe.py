from dataclasses import replace

import pytest
import safetensors.torch
import torch
from torch.nn.functional import pad

from models.cohort import Cohort, Trials
from models.paper import network
from models.paper.model import PAPER, WITHOUT_BASES, WITHOUT_SWAPS
from tests.models.toy import POINTS, correlations, effects, error, toy_cohort


def train(recipe, cohort, seed=0):
    return recipe.train(cohort, seed, "cpu", lambda share: None)


def predictions(model, belief, key):
    rows = zip(belief.mean, belief.covariance, strict=True)
    return torch.stack([model.predict(key, mean, covariance, {}, 1).trajectory for mean, covariance in rows])


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "MOST_STEPS", 300)
        return train(PAPER, toy_cohort(40, seed=0, contexts=(0, 1))[0])


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(network, "MOST_STEPS", 12)


def test_levels_of_new_people_follow_their_true_skills(model):
    people, skills = toy_cohort(30, seed=1)
    assert correlations(model.fit(people).mean @ model.space.levels.T, skills).min() > 0.8


def test_a_step_raises_one_level_and_moves_the_trajectory_that_way(model):
    space, start = model.space, torch.zeros(len(model.space.prior), dtype=torch.float64)
    assert torch.allclose(space.steps @ space.levels.T, torch.eye(3).double())
    before = model.predict(0, start, space.prior, {}, 0)
    for step, effect in zip(space.steps, effects(0), strict=True):
        after, doubt = model.change(0, before, start, step, {})
        moved = (after.trajectory - before.trajectory).nan_to_num()
        assert torch.cosine_similarity(moved.flatten(), effect.flatten(), dim=0) > 0.6
        assert after.metrics[-1] - before.metrics[-1] > doubt > 0
        assert model.gain(0, start, step)[0] == pytest.approx(float(after.metrics[-1] - before.metrics[-1]))


def test_each_slice_has_an_alpha_of_its_own(model):
    """What one slice does to the log odds of alpha does not depend on the others."""
    field, z = model.decoder.field(model.bases[0].view), torch.randn(2, 6, dtype=torch.float64)
    swapped = torch.cat([z[:, :2].flip(0), z[:, 2:]], 1)
    first, second = (model.decoder.code(swapped) - model.decoder.code(z)) @ field
    assert first.abs().max() > 0.1
    torch.testing.assert_close(first, -second)


def test_a_swap_takes_one_slice_and_leaves_the_rest(model):
    mine, theirs = torch.zeros(10).double(), torch.ones(10).double()
    assert model.swap(mine, theirs, 1).tolist() == [0, 0, 1, 1, 0, 0, 0, 1, 0, 0]  # its z, and its u


def test_the_frozen_model_predicts_in_a_context_that_came_later(model):
    added = model.bases_for(2, toy_cohort(40, seed=0, contexts=(2,))[0])
    extended = PAPER.load(safetensors.torch.load(safetensors.torch.save(model.state() | added)))
    people, skills = toy_cohort(20, seed=1)
    predicted = predictions(extended, extended.fit(people), 2)
    assert not model.has_context(2)
    assert predicted[..., -1].isnan().all()
    assert error(predicted, skills, 2) < 0.8 * error(extended.bases[2].mean, skills, 2)


def test_fitting_changes_no_weight_and_narrows_with_trials(model):
    before = {name: tensor.clone() for name, tensor in model.state().items()}
    one, many = (model.fit(toy_cohort(5, seed=1, trials=trials)[0]) for trials in (1, 16))
    torch.testing.assert_close(model.state(), before, rtol=0, atol=0, equal_nan=True)
    assert (many.covariance.logdet() < one.covariance.logdet()).all()


def test_rounding_as_on_another_processor_does_not_move_a_fit(model):
    """Listing the points of a trial in reverse changes nothing but the order of every sum."""
    people, _ = toy_cohort(10, seed=1, trials=16)
    trials = people.contexts[0]
    mirrored = PAPER.load(model.state())
    bases = mirrored.bases[0]
    backwards = replace(bases, mean=bases.mean.flip(0))
    vars(backwards)["view"] = bases.view.at(torch.arange(POINTS).flip(0))
    mirrored.bases[0] = backwards
    flipped = replace(people, contexts={0: replace(trials, trajectories=trials.trajectories.flip(1))})
    assert (mirrored.fit(flipped).mean - model.fit(people).mean).abs().max() < 1e-9


def test_a_missing_channel_widens_the_fit_and_is_not_read_as_zero(model):
    people, _ = toy_cohort(20, seed=1)
    trials = people.contexts[0]
    masked = trials.trajectories.clone()
    masked[..., 0] = torch.nan
    whole = model.fit(people)
    partial = model.fit(replace(people, contexts={0: Trials(masked, trials.metrics, trials.period)}))
    levels = model.space.levels * model.space.embedding.sum((0, 1))  # the part that trajectories show
    assert correlations(whole.mean @ levels.T, partial.mean @ levels.T)[1:].min() > 0.9
    wide, narrow = ((levels[0] @ belief.covariance @ levels[0]).median() for belief in (partial, whole))
    assert wide > 2 * narrow


def test_someone_without_trials_gets_the_prior(model):
    belief = model.fit(replace(toy_cohort(1, seed=1)[0], contexts={}))
    assert not belief.mean.any()
    assert not belief.observed.any()
    assert torch.equal(belief.covariance[0], model.space.prior)


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("recipe", [PAPER, WITHOUT_SWAPS, WITHOUT_BASES])
def test_eight_people_with_one_trial_train_the_same_model_from_the_same_seed(recipe):
    cohort, _ = toy_cohort(8, seed=0, trials=1)
    first, again, other = (train(recipe, cohort, seed) for seed in (3, 3, 4))
    torch.testing.assert_close(first.state(), again.state(), rtol=0, atol=0, equal_nan=True)
    assert not torch.equal(first.space.prior, other.space.prior)
    assert predictions(first, recipe.load(first.state()).fit(cohort), 0)[..., :-1].isfinite().all()


@pytest.mark.usefixtures("brief")
def test_a_subskill_without_metrics_is_unmeasured():
    cohort, _ = toy_cohort(8, seed=0)
    cohort.contexts[0].metrics[:, 1] = torch.nan
    space = train(PAPER, cohort).space
    assert space.measured.tolist() == [True, False, True]
    assert (space.levels @ space.prior @ space.levels.T).diag().min() > 0


def test_intervals_hold_the_truth_however_many_trials_there_are(model):
    people, skills = toy_cohort(60, seed=1, trials=16)
    belief, levels = model.fit(people), model.space.levels
    found, deviations = belief.mean @ levels.T, (levels @ belief.covariance * levels).sum(2).sqrt()
    truth = found.mean(0) + (skills - skills.mean(0)) * found.std(0) / skills.std(0)
    assert ((truth - found).abs() < 1.645 * deviations).double().mean() > 0.85


@pytest.mark.usefixtures("brief")
def test_a_drill_result_moves_its_own_score_and_narrows_it():
    cohort, skills = toy_cohort(16, seed=0)
    cohort.contexts[0].metrics[:, 0] = torch.nan
    cohort.drills[:, 0], cohort.drill_counts[:, 0] = skills[:, 0], 1
    model, (person, _) = train(PAPER, cohort), toy_cohort(1, seed=1)
    before = model.fit(person)
    person.drills[0, 0], person.drill_counts[0, 0] = 4, 1
    after, level = model.fit(person), model.space.levels[0]
    assert level @ after.mean[0] > level @ before.mean[0] + 0.1
    assert level @ after.covariance[0] @ level < level @ before.covariance[0] @ level
    assert model.fit(replace(person, contexts={})).observed[0].tolist() == [True, False, False]


def test_a_metric_that_the_network_only_memorised_gets_a_wide_interval(monkeypatch):
    """The first metric is a number drawn for each person, which no trajectory shows."""
    monkeypatch.setattr(network, "MOST_STEPS", 200)
    cohort, _ = toy_cohort(24, seed=0)
    trials = cohort.contexts[0]
    trials.metrics[:, 0] = torch.randn(24, generator=torch.Generator().manual_seed(1))[trials.period]
    model = train(PAPER, cohort)
    levels, belief = model.space.levels, model.fit(toy_cohort(1, seed=1, trials=16)[0])
    unknown = (levels @ belief.covariance[0] @ levels.T).diag() / (
        levels @ model.space.prior @ levels.T
    ).diag()
    assert unknown[0] > 0.7
    assert unknown[1:].max() < 0.4


@pytest.mark.usefixtures("brief")
def test_a_drill_that_disagrees_with_its_subskills_other_metrics_counts_for_less():
    cohort, skills = toy_cohort(40, seed=0)
    trials = cohort.contexts[0]
    # Two drills of the first subskill come before the four metrics: one is sound, and one is noise.
    drills = pad(cohort.drills, (2, 0))
    drills[:, 0], drills[:, 1] = skills[:, 0], skills[:, 0].roll(1)
    shows = torch.cat([cohort.shows[:, [0, 0]], cohort.shows], 1)
    contexts = {0: replace(trials, metrics=pad(trials.metrics, (2, 0), value=torch.nan))}
    model = train(PAPER, Cohort(contexts, drills, drills.isfinite().double(), cohort.person, shows))
    sound, noise = model.supplement.drill_reliability[:2]
    assert noise < 0.25 < 0.45 < sound


def test_one_trial_misfits_no_more_than_many_do(model):
    one, many = (model.fit(toy_cohort(10, seed=1, trials=trials)[0]).misfit.median() for trials in (1, 16))
    assert float(one) == pytest.approx(float(many), rel=0.2)
