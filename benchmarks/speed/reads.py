"""GET skill against a bare FastAPI endpoint on the same database, and what filling that database took."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.speed.figure import Figure
from benchmarks.speed.load import Load, side_by_side
from benchmarks.speed.service import Service, Services
from tests.harness.deployment import ROOT, eventually
from tests.harness.servers import free_port

CONNECTIONS = 200


def skill_load(service: Service, connections: int = 1) -> Load:
    """Everyone's skill in turn."""
    requests = [f"GET {path}" for path in service.paths("skill")]
    return Load(service.deployment.port, service.read_key, requests, connections)


def measure(services: Services) -> Iterator[Figure]:
    service = services.paper
    requests = [f"GET /{person}" for (person,) in service.deployment.sql("SELECT id FROM participants")]
    with _bare_server(service) as port:
        ours, bare = side_by_side(
            skill_load(service, CONNECTIONS), Load(port, service.read_key, requests, CONNECTIONS)
        )
    share = ours.rate / bare.rate
    yield Figure(
        f"`GET skill` at {CONNECTIONS} connections",
        f"{ours.rate:,.0f} requests/s against a bare endpoint's {bare.rate:,.0f}: {share:.0%}",
        "at least 70%",
        share >= 0.7,
    )
    yield Figure("Errors among those", f"{ours.errors:.0f}; p99 {ours.p99:.0f} ms", "none", not ours.errors)
    yield Figure(
        "Import", f"{service.trials / service.import_seconds:.0f} laps/s, over {service.trials:,} laps"
    )
    seconds, memory = service.train_seconds, service.train_memory
    work = f"Training on {len(service.drivers)} drivers, from request to model"
    yield Figure(work, f"{seconds:.1f} s", "at most 30 s", seconds <= 30)
    yield Figure("The training worker's memory", f"{memory:.2f} GB", "under 1.5 GB", memory < 1.5)


@contextmanager
def _bare_server(service: Service) -> Iterator[int]:
    port = free_port()

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", "benchmarks.speed.bare", str(port)]
    with subprocess.Popen(command, cwd=ROOT, env=service.deployment.environment) as server:
        try:
            eventually(listens)
            yield port
        finally:
            server.terminate()
