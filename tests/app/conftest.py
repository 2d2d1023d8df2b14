import pytest

from tests.app.upkeep import finish_upkeep


@pytest.fixture
def trained(trained):
    """What earlier tests added has been learned."""
    finish_upkeep(trained)
    return trained
