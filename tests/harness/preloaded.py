"""All that the service imports. Only the process that commands are forked from imports this."""

import gc
import importlib
import multiprocessing
import pkgutil

import app.processes
from tests.harness.forked import ForkedReader

gc.disable()  # it finds nothing among modules, and takes long over it

# A command's own workers and readers are forked too, from a copy of it that is made as it starts.
app.processes.SPAWN = multiprocessing.get_context("forkserver")

# What libraries load only when they are first used.
_LATE = ("torch._dynamo", "celery.apps.worker", "kombu.transport.redis", "aiosqlite", "uvloop")
_LATE += ("sqlalchemy.dialects.postgresql.psycopg", "sqlalchemy.dialects.sqlite.aiosqlite", "pytest")
_LATE += ("scipy.integrate", "scipy.interpolate", "scipy.signal", "scipy.spatial")

for package in map(importlib.import_module, ("subskill", "app", "worker")):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if module.name not in ("subskill.__main__", "worker.monitor"):  # these act when imported
            importlib.import_module(module.name)
for name in _LATE:
    importlib.import_module(name)
importlib.import_module("app.trials.readers").ReaderProcess.spawn = ForkedReader
gc.freeze()
gc.enable()
