from datetime import UTC, datetime

import pytest

from tests.app.upkeep import finish_upkeep
from tests.harness.cohorts import ok


@pytest.fixture(autouse=True)
def _no_work_left_behind(request):
    """Or the shared service would cut each test's trials again after it has ended, with nobody to look."""
    names = {"service", "embedded_service", "distributed_service"} & set(request.fixturenames)
    services, started = {request.getfixturevalue(name) for name in names}, datetime.now(UTC)
    yield
    for http in (service.http for service in services):
        jobs = ok(http.get("/v1/jobs", params={"kind": "settle", "limit": 5}))["items"]
        for path in {f"/v1/domains/{job['domain']}" for job in jobs if not job["ended_at"]}:
            domain = ok(http.get(path))
            # One that has a model may be shared.
            if datetime.fromisoformat(domain["created_at"]) > started and not domain["current_model"]:
                ok(http.delete(path), 204)


@pytest.fixture
def trained(trained):
    """What earlier tests added has been learned."""
    finish_upkeep(trained)
    return trained
