"""python -m benchmarks.fuzzing [--cases N] [--seed N] [FORMAT ...]. It fails if a reader does."""

import argparse

from benchmarks.fuzzing import parsers, swings
from sports import InputError

SWINGS = "swings"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=[*parsers.FORMATS, SWINGS])
    parser.add_argument("--cases", type=int, default=200, help="for each format or kind of damage")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    failed = False
    for name in arguments.formats:
        if name == SWINGS:
            for harm, counts in swings.verdicts(arguments.cases, arguments.seed).items():
                print(
                    f"{harm}: " + ", ".join(f"{verdict} {count}" for verdict, count in counts.most_common())
                )
            continue
        try:
            outcome = parsers.fuzz(name, arguments.cases, arguments.seed)
        except InputError as stopped:
            outcome = parsers.Outcome(faults={"the whole run": str(stopped)})
        print(f"{name}: slowest {outcome.slowest:.2f} s, {outcome.memory / 2**20:.0f} MiB", flush=True)
        for place, fault in outcome.faults.items():
            print(f"  {place}: {fault}")
        failed |= bool(outcome.faults)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
