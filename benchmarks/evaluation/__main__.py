"""Runs the chosen methods afresh, then rebuilds the docs' tables from those runs and the cached rest."""

import argparse
import os
import time
from pathlib import Path

import torch

from assessment.evaluation.results import METHOD_NAMES
from benchmarks.evaluation.cache import CACHE
from benchmarks.evaluation.page import rewrite
from benchmarks.evaluation.runs import COHORTS, SEEDS, Bench, run_path, save
from benchmarks.evaluation.tables import tables


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.evaluation", description=__doc__)
    parser.add_argument("--methods", nargs="*", choices=METHOD_NAMES, default=METHOD_NAMES)
    parser.add_argument("--only", nargs="+", choices=COHORTS, default=COHORTS, help="cohorts")
    parser.add_argument("--resume", action="store_true", help="run only what the cache lacks")
    parser.add_argument("--ranking", action="store_true", help="score against ranking.csv")
    parser.add_argument("--data", type=Path, default=os.environ.get("SUBSKILL_TEST_DATA"))
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    if options.ranking and not options.data:
        parser.error("--ranking needs --data, or SUBSKILL_TEST_DATA")
    torch.set_num_threads(1)

    for name in options.only:
        for seed in SEEDS:
            bench = Bench(name, seed, options.data, options.cache)
            # Methods are compared on the first seed. The others are for the default recipe's own tables.
            for method in (m for m in options.methods if seed == SEEDS[0] or m == "default"):
                path = run_path(options.cache, name, method, seed)
                if not (options.resume and path.exists()):
                    started = time.process_time()
                    save(path, bench.run(method))
                    print(f"{name}, seed {seed}, {method}: {time.process_time() - started:.1f} s", flush=True)
    rewrite(tables(options.cache, options.data if options.ranking else None))


if __name__ == "__main__":
    main()
