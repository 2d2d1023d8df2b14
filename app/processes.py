"""Sets up each process of the service: JSON logging, garbage collection, and exiting with its parent.

The API server, the workers and the file-reading processes all call this module as they start.
"""

import atexit
import gc
import logging
import multiprocessing
import os
import signal
import threading
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
"""The id of the request that caused the current work, for log lines. A job inherits it."""


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


def configure_logs(level: str) -> None:
    """Send all logs to standard error, as one JSON object per line."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("app", "worker"):
        logging.getLogger(package).setLevel(level)


SPAWN = multiprocessing.get_context("spawn")  # a fork would inherit threads, connections and torch's locks


def collect_less() -> None:
    """Make the garbage collector run less often, so that the process starts and exits faster.

    Importing torch and scipy creates 300,000 long-lived objects, which the collector would otherwise scan
    many times during the import and once more at exit.
    """
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


def follow_parent() -> None:
    """Make this child process exit when its parent does, and ignore Ctrl-C, which the parent handles."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    collect_less()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
