"""python -m benchmarks.speed [--only ROW ...]"""

import argparse
import importlib
import os
import platform
import time

ROWS = ("fit", "train", "size", "reads", "counterfactual", "freshness", "scale", "uploads", "upkeep")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the figures of docs/performance.md.")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, help="the rows to measure")
    chosen = parser.parse_args().only
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # before numpy and torch are loaded
    from benchmarks.speed.service import Services

    started, machine = time.monotonic(), f"{os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"Simulated laps. {machine}, load {os.getloadavg()[0]:.2f} at the start.\n")
    print("| Work | Measured | Target | |\n|---|---|---|---|", flush=True)
    with Services() as services:
        for row in (row for row in ROWS if row in chosen):
            for figure in importlib.import_module(f"benchmarks.speed.{row}").measure(services):
                print(figure, flush=True)
    print(f"\nThis took {(time.monotonic() - started) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
