"""Services that all tests share. A test makes a domain of its own, and starts its own service to harm one."""

from contextlib import nullcontext

import pytest

from app.settings import Settings
from tests.harness.deployment import distributed, embedded, eventually
from tests.harness.receivers import HERE
from tests.harness.servers import own_database


@pytest.fixture(scope="session")
def embedded_service(tmp_path_factory):
    with embedded(tmp_path_factory.mktemp("embedded"), webhook_private_hosts=HERE) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def distributed_service(tmp_path_factory):
    with distributed(tmp_path_factory.mktemp("distributed"), webhook_private_hosts=HERE) as deployment:
        yield deployment


@pytest.fixture(scope="session", params=["embedded", "distributed"])
def service(request):
    """Runs a test in both modes."""
    return request.getfixturevalue(f"{request.param}_service")


@pytest.fixture
def cohort(service):
    """An empty racing domain."""
    from tests.harness.cohorts import Cohort  # here, so that tests without a service need no sport

    return Cohort(service)


@pytest.fixture(scope="session")
def _trained():
    return {}


@pytest.fixture
def trained(service, _trained):
    """Drivers p0 to p9 with three laps on each of two circuits, and model 1. Only add people to it."""
    from tests.harness.cohorts import AWAY, HOME, Cohort

    if service not in _trained:
        cohort = Cohort(service).fill(contexts=(HOME, AWAY))
        cohort.train()
        eventually(cohort.is_idle)
        _trained[service] = cohort
    return _trained[service]


@pytest.fixture(params=["sqlite", "postgres"])
def empty_database(request, tmp_path):
    """The settings of a database with no tables, and no service on it."""
    with own_database() if request.param == "postgres" else nullcontext() as url:
        yield Settings(data_dir=tmp_path, database_url=url, broker_url=None)
