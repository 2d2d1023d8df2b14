import pytest

from tests.harness.deployment import eventually


@pytest.fixture
def trained(trained):
    """What earlier tests added has been learned."""
    eventually(trained.is_idle)
    return trained
