import pytest
import torch

from models import baselines
from models.baselines import Probes
from models.paper import network
from tests.models.toy import correlations, error, toy_cohort

TRAINING, _ = toy_cohort(40, seed=0, contexts=(0, 1))


def test_one_wild_trial_does_not_move_the_median():
    people, skills = toy_cohort(30, seed=1, trials=5)
    people.contexts[0].metrics[::10, -1] -= 100
    ranked = baselines.median_performance(TRAINING, people)
    assert correlations(ranked[:, None], skills.sum(1, keepdim=True)) > 0.95


def test_the_shrunk_mean_beats_both_means_that_it_lies_between():
    people, skills = toy_cohort(30, seed=1, trials=1)
    shrunk = error(baselines.shrunk_mean(TRAINING, people, 0), skills, 0)
    assert shrunk < 0.9 * error(people.contexts[0].trajectories, skills, 0)
    assert shrunk < 0.9 * error(baselines.context_mean(TRAINING, people, 0), skills, 0)


def test_a_gap_in_someones_trials_takes_the_contexts_mean():
    people, _ = toy_cohort(1, seed=1)
    people.contexts[0].trajectories[:, :10] = torch.nan
    shrunk, mean = (
        method(TRAINING, people, 0)[0, :10] for method in (baselines.shrunk_mean, baselines.context_mean)
    )
    torch.testing.assert_close(shrunk, mean, equal_nan=True)


def test_regression_carries_skill_to_a_context_that_the_person_has_not_been_in():
    people, skills = toy_cohort(30, seed=1)
    regressed = error(baselines.linear_regression(TRAINING, people, 1), skills, 1)
    assert regressed < 0.3 * error(baselines.context_mean(TRAINING, people, 1), skills, 1)


KINDS = [baselines.Autoencoder, baselines.BetaVae, baselines.ConstrainedAutoencoder, baselines.SimClr]


@pytest.mark.parametrize("kind", KINDS)
def test_a_probe_reads_new_peoples_skills_off_each_embedding(kind, monkeypatch):
    monkeypatch.setattr(network, "MOST_STEPS", 60)
    (training, _), (people, skills) = toy_cohort(40, seed=0), toy_cohort(30, seed=1)
    embed = baselines.train_encoder(kind, training, seed=0)
    assert correlations(Probes(training, embed(training)).levels(embed(people)), skills).min() > 0.8


def test_slices_are_matched_to_subskills_whatever_the_order_of_coordinates():
    training, skills = toy_cohort(40, seed=0)
    probes = Probes(training, skills[:, [2, 0, 1]].double())
    assert probes.slices.tolist() == [[1], [2], [0]]
    torch.testing.assert_close(probes.steps @ probes.levels.weights, torch.eye(3).double())
