"""HTTP load from wrk, which takes little of the cores that it shares with the server."""

import random
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile

SECONDS, ROUNDS = 2, 5
_SCRIPT = Path(__file__).with_suffix(".lua")


@dataclass(frozen=True)
class Load:
    port: int
    key: str
    requests: list[str]  # METHOD PATH BODY
    connections: int = 1


@dataclass(frozen=True)
class Result:
    rate: float  # requests a second
    median: float  # ms
    p99: float  # ms
    errors: float  # refusals, broken connections and answers that took over 2 s


def side_by_side(*loads: Load) -> list[Result]:
    """They take turns, so that a change in the machine's speed meets all alike. Gives the median turn."""
    for load in loads:
        _run(load, 1)  # fills pools and caches
    rounds = [[_run(load, SECONDS) for load in loads] for _ in range(ROUNDS)]
    results = []
    for turns in zip(*rounds, strict=True):
        *figures, errors = zip(*turns, strict=True)
        results.append(Result(*map(median, figures), sum(errors)))
    return results


def _run(load: Load, seconds: int) -> list[float]:
    with NamedTemporaryFile("w") as listed:
        # In a new order, or a short turn would only repeat the last one, whose answers may be kept.
        print(*random.sample(load.requests, len(load.requests)), sep="\n", file=listed, flush=True)
        command = ["wrk", "-t1", f"-c{load.connections}", f"-d{seconds}s", "-s", str(_SCRIPT)]
        command += [
            "-H",
            f"Authorization: Bearer {load.key}",
            f"http://127.0.0.1:{load.port}",
            "--",
            listed.name,
        ]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [float(word) for word in output.splitlines()[-1].split()]
