"""The server that `serve` and `demo` run."""

from app.jobs.service import QUEUES
from app.settings import Settings
from subskill.local.discovery import address, announced
from subskill.local.settings import prepare
from worker.supervisor import running_workers


def serve(settings: Settings, host: str, port: int) -> None:
    prepare(settings)
    with running_workers(settings, [] if settings.broker_url else QUEUES):
        from app.main import run_server  # loads torch, so the workers are started first

        with announced(settings, address(host, port)):
            run_server(settings, host, port)
