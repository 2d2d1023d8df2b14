import pytest
import torch

from models.paper import network


def descend(start):
    """Steps of one size down a slope with noise, to a floor of 1. Gives where it ended, and its progress."""
    place, shares = torch.nn.Parameter(torch.tensor(start)), []
    noise = torch.Generator().manual_seed(0)

    def loss():
        return 1 + (place + 0.05 * torch.randn((), generator=noise)).abs()

    network.minimise(loss, torch.optim.SGD([place], lr=0.02), periods=8, progress=shares.append)
    return place.item(), shares


def test_training_goes_on_while_the_loss_falls_and_no_longer():
    (near, brief), (far, long) = descend(0.5), descend(20.0)
    assert [near, far] == pytest.approx([0, 0], abs=0.03)
    assert len(brief) < 500 < 1000 < len(long) < 1500


def test_progress_rises_from_the_first_step_to_one():
    _, shares = descend(0.5)
    assert shares == sorted(shares)
    assert (shares[0] > 0, shares[-1]) == (True, 1)
