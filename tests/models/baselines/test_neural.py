import pytest
import torch

from models.baselines import neural
from models.baselines.neural import Probes
from models.paper import training as paper_training
from tests.models.toy import correlations, toy_cohort

KINDS = [neural.Autoencoder, neural.BetaVae, neural.ConstrainedAutoencoder, neural.SimClr]


@pytest.mark.parametrize("kind", KINDS)
def test_a_probe_reads_new_peoples_skills_off_each_embedding(kind, monkeypatch):
    monkeypatch.setattr(paper_training, "MOST_STEPS", 60)
    (training, _), (people, skills) = toy_cohort(40, seed=0), toy_cohort(30, seed=1)
    embed = neural.train_encoder(kind, training, seed=0)
    assert correlations(Probes(training, embed(training)).levels(embed(people)), skills).min() > 0.8


def test_slices_are_matched_to_subskills_whatever_the_order_of_coordinates():
    training, skills = toy_cohort(40, seed=0)
    probes = Probes(training, skills[:, [2, 0, 1]].double())
    assert probes.slices.tolist() == [[1], [2], [0]]
    torch.testing.assert_close(probes.steps @ probes.levels.weights, torch.eye(3).double())
