"""python -m benchmarks.speed [--only ROW ...] [--baseline CHECKOUT] [--drivers N]"""

import argparse
import importlib
import os
import platform
import time
from pathlib import Path

ELAPSED = ("reads", "freshness", "workers", "scale", "features", "crowd")
"""These rows measure elapsed time, and so need an idle machine. They share two deployments, in this order."""
PROCESSOR = ("answers", "fit", "train", "size", "uploads", "upkeep")
"""These give processor time, memory or a ratio of alternating turns, which other work hardly changes."""
ROWS = (*PROCESSOR, *ELAPSED)
HEADING = "| Work | Measured | Target | |\n|---|---|---|---|"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the figures of docs/performance.md.")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, help="the rows to measure")
    parser.add_argument("--baseline", type=Path, help="a checkout of 0.2.0, to time `answers` beside it")
    parser.add_argument("--drivers", type=int, default=95, help="fewer shrink every row, for a trial run")
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # before numpy and torch are loaded
    os.environ.setdefault("SUBSKILL_TEST_PATIENCE", "1800")  # seconds for which the harness waits for a job
    from benchmarks.speed.service import Services

    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.2f}.")
    with Services(arguments.drivers, arguments.baseline) as services:
        for row in (row for row in ROWS if row in arguments.only):
            started, module = time.monotonic(), importlib.import_module(f"benchmarks.speed.{row}")
            print(f"\n{getattr(module, 'HEADING', HEADING)}", flush=True)
            for figure in module.measure(services):
                print(figure, flush=True)
            print(f"\nThe row `{row}` took {time.monotonic() - started:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
