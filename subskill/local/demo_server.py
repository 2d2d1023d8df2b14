"""A server that the demo works with and then leaves up."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from app.processes import SPAWN, follow_parent
from app.settings import Settings, admin_secret
from subskill.local.discovery import address, find_server, ready_client
from subskill.local.settings import prepare
from subskill_client import Client, SubskillError

_HOST = "127.0.0.1"
_POLL_SECONDS = 0.25


@contextmanager
def demo_server(settings: Settings, ports: Sequence[int]) -> Iterator[tuple[Client, bool]]:
    """The running server, or else a new one on the first free port, which lasts until Ctrl-C. Also says
    whether it is new."""
    if running := find_server(settings):
        with running:
            yield running, False
        return
    settings = prepare(settings.model_copy(update={"broker_url": None, "log_level": "WARNING"}))
    port, key = _free_port(ports), admin_secret(settings)
    server = SPAWN.Process(target=_child, args=(settings, port))
    server.start()
    try:
        while not (client := ready_client(address(_HOST, port), key)):
            server.join(_POLL_SECONDS)
            if server.exitcode is not None:
                raise SubskillError("The server did not start: its log above has the cause.")
        with client:
            yield client, True
        with suppress(KeyboardInterrupt):
            server.join()
    finally:
        server.terminate()
        server.join()


def _child(settings: Settings, port: int) -> None:
    follow_parent()
    from subskill.local.server import serve  # here, so that the demo itself need not load the API

    serve(settings, _HOST, port)


def _free_port(ports: Sequence[int]) -> int:
    for port in ports:
        with suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise SubskillError(f"Port {ports[0]} is taken: choose another with --port.")
