"""Webhook receivers on this machine, and a resolver that knows no other place."""

import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest import mock

HERE = "127.0.0.1"


@contextmanager
def receiver(answer=lambda request: (204, {}), tls=None):
    """`answer` gives each request's status and headers. `requests` has them in order of arrival."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(SimpleNamespace(path=self.path, headers=dict(self.headers), body=body))
            status, headers = answer(requests[-1])
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        do_GET = do_POST  # as a followed redirect would come

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):
            """A sender that has given up is no fault."""

    with Server((HERE, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            port = server.server_port
            yield SimpleNamespace(port=port, url=f"http://{HERE}:{port}/hook", requests=requests)
        finally:
            server.shutdown()


@contextmanager
def fake_resolver():
    """Gives a dict of the names that webhooks can look up, in this process. At first there are none."""
    names = {}

    def resolve(host):
        if host not in names:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return names[host]

    with mock.patch("app.events.delivery.resolve", resolve):
        yield names
