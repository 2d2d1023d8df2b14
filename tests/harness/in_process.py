"""The API in the test's own process, where jobs run only when the test says so."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import httpx
import uvicorn
from pydantic import SecretStr

from app.main import create_app
from app.services import Services
from app.settings import Settings
from app.storage.database import Database
from app.storage.maintenance import migrate
from tests.harness.deployment import KEY, PATIENCE, eventually
from tests.harness.forked import ForkedReader
from tests.harness.receivers import fake_resolver
from tests.harness.servers import free_port
from worker.runner import Runner


@dataclass
class InProcess:
    settings: Settings
    database: Database
    http: httpx.Client
    names: dict[str, list[str]]  # all that its webhooks can resolve

    def drain(self):
        for queue in ("train", "fit"):
            Runner(self.settings, self.database, queue).drain()

    def finished(self, response):
        """The job that a 202 announced, after running it."""
        assert response.status_code == 202, response.text
        self.drain()
        return self.http.get(response.headers["Location"]).json()


@contextmanager
def in_process(settings):
    migrate(settings.database)
    port, services = free_port(), Services(settings.model_copy(update={"api_key": SecretStr(KEY)}))
    server = uvicorn.Server(uvicorn.Config(create_app(services), port=port, log_config=None, ws="none"))
    thread = threading.Thread(target=server.run)
    with fake_resolver() as names, mock.patch("app.trials.readers.ReaderProcess.spawn", ForkedReader):
        thread.start()
        try:
            eventually(lambda: server.started or not thread.is_alive())
            options = {"headers": {"Authorization": f"Bearer {KEY}"}, "timeout": PATIENCE, "trust_env": False}
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", verify=False, **options) as http:
                yield InProcess(settings, services.database, http, names)
        finally:
            server.should_exit = services.closing = True
            thread.join()
