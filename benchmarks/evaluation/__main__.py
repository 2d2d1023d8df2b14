"""Runs the chosen methods afresh, then rebuilds docs/evaluation.md from those runs and the cached rest."""

import argparse
import os
import time
from functools import partial
from pathlib import Path

import torch

from assessment.evaluation.results import METHOD_NAMES
from assessment.evaluation.run import STOPWATCH
from benchmarks.evaluation.cohorts import CACHE, COMPARED
from benchmarks.evaluation.departures import KNOCKOUTS
from benchmarks.evaluation.page import rewrite
from benchmarks.evaluation.ranking import RANKED, ranking_path, score
from benchmarks.evaluation.runs import ABLATED, SEEDS, Bench, run_path, save, without
from benchmarks.evaluation.simulation import SIMULATED
from benchmarks.evaluation.tables import tables

COHORTS = (*SIMULATED, *COMPARED)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.evaluation", description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHOD_NAMES, default=METHOD_NAMES)
    parser.add_argument("--only", nargs="+", choices=COHORTS, default=COHORTS, help="cohorts")
    parser.add_argument("--resume", action="store_true", help="run only what the cache lacks")
    parser.add_argument("--skip-departures", action="store_true", help="of the default recipe")
    parser.add_argument("--ranking", action="store_true", help="score these methods against ranking.csv")
    parser.add_argument("--data", type=Path, default=os.environ.get("SUBSKILL_TEST_DATA"))
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    if options.ranking and not options.data:
        parser.error("--ranking needs --data, or SUBSKILL_TEST_DATA")
    torch.set_num_threads(1)

    for name in options.only:
        ranked = options.ranking and name in RANKED
        methods = [*options.methods, *[STOPWATCH] * ranked]
        for seed in SEEDS:
            bench = Bench(name, seed, options.data, options.cache)
            work = {method: partial(bench.run, method) for method in methods}
            if "default" in methods and name in ABLATED and not options.skip_departures:
                work |= {without(part): partial(bench.run_without, part) for part in KNOCKOUTS}
            for method, run in work.items():
                path = run_path(options.cache, name, method, seed)
                if not (options.resume and path.exists()):
                    started = time.process_time()
                    save(path, run())
                    ranking_path(options.cache, name, method).unlink(missing_ok=True)
                    print(f"{name}, seed {seed}, {method}: {time.process_time() - started:.1f} s", flush=True)
        for method in methods if ranked else ():
            score(options.cache, options.data, name, method)

    made = tables(options.cache)
    rewrite(made)
    print(made["targets"])


if __name__ == "__main__":
    main()
