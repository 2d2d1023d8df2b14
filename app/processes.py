"""Child processes that never outlive their parent."""

import atexit
import gc
import multiprocessing
import os
import signal
import threading

SPAWN = multiprocessing.get_context("spawn")  # a fork would inherit threads, connections and torch's locks


def collect_less() -> None:
    """Loading torch and scipy makes 300,000 objects that live for good. By default the collector walks them
    again and again as they load, and once more at exit."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


def follow_parent() -> None:
    """Run first in a child: end when the parent does, however it ends, and leave Ctrl-C to the parent."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    collect_less()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
