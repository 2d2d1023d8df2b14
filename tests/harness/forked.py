"""`subskill ARGUMENTS` as a real process that starts at once: it is forked from one that has imported
everything. The tests of installing and of Compose start theirs the slow way."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from multiprocessing import connection, forkserver, util
from unittest import mock

_PRELOADED = "tests.harness.preloaded"
FORKING = multiprocessing.get_context("forkserver")
FORKING.set_forkserver_preload([_PRELOADED])
_REAPING = threading.Lock()  # an exit status can be read only once, and starting a process reads them all


class Forked:
    """As much of Popen as tests need. Output is appended to the files `stdout` and `stderr`."""

    def __init__(self, arguments, *, cwd, env, stdout, stderr):
        self.args = list(map(str, arguments))
        self._start(_run, self.args, cwd, env, stdout, stderr)

    def _start(self, target, *arguments):
        self._process = FORKING.Process(target=target, args=arguments)
        with _REAPING:
            self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        with _REAPING:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if self.poll() is None and not connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


class ForkedReader(Forked):
    """Stands in for the subprocess that reads uploads."""

    args, communicate = "reader", Forked.wait

    def __init__(self, pipe):
        self._start(_read, pipe)


def _read(pipe):
    import_module("app.processes").follow_parent()
    import_module("sports.formats.isolation").serve(pipe)


def _run(arguments, cwd, env, stdout, stderr):
    import_module(_PRELOADED)
    for number, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), number)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # so that it follows the new environment
    os.chdir(cwd)
    sys.argv = ["subskill", *arguments]
    with mock.patch.object(util, "spawnv_passfds", _fork_instead):
        forkserver.ensure_running()
    threading.Thread(target=_stop_with_the_tests, daemon=True).start()
    import_module("subskill.main").main()


def _stop_with_the_tests():
    """On Ctrl-C, pytest-xdist may kill a worker before it has stopped its services."""
    multiprocessing.parent_process().join()
    os.kill(os.getpid(), signal.SIGTERM)


def _fork_instead(_, command, kept):
    """Runs `python -c CODE` in a copy of this process, which has no threads or connections yet."""
    if pid := os.fork():
        return pid
    try:
        low, high = sorted(kept)
        for first, end in ((3, low), (low + 1, high), (high + 1, 1024)):
            os.closerange(first, end)
        exec(command[-1], {})
    finally:
        os._exit(0)
