"""Mutating a small sound file of each format, in a process with caps on its memory and time."""

import json
import random
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import psutil

from sports.errors import InputError
from sports.formats.isolation import run_isolated
from tests.sports import captures
from tests.sports.formats import outing, seeds

MEMORY_CAP = 2**30
SECONDS_CAP = 5.0  # of processor time for one file
LARGEST = 2**20  # bytes that a mutation may add
MARKER_WRITERS = {
    "trc": captures.as_trc,
    "nexus": captures.as_nexus,
    "qualisys": captures.as_qualisys,
    "bvh": captures.as_bvh,
    "marker table": captures.as_marker_table,
    "json markers": captures.as_json,
}
FORMATS = [*seeds.SEEDS, "ldx", *MARKER_WRITERS]


@dataclass
class Outcome:
    slowest: float = 0.0
    memory: int = 0
    faults: dict[str, str] = field(default_factory=dict)  # by where each arose, the first case


def fuzz(name: str, cases: int, seed: int) -> Outcome:
    return run_isolated(_run, json.dumps([name, cases, seed]).encode(), 60 + cases * SECONDS_CAP, MEMORY_CAP)


def mutated(data: bytes, chance: random.Random) -> bytes:
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(min(len(data), chance.choice((200, 1500, len(data)))) or 1)
        span = data[at : at + chance.choice((1, 1, 2, 4, 12, 100))]
        new = chance.choice([*seeds.NASTY, chance.randbytes(len(span)), span * 2, span.swapcase()])
        if chance.random() < 0.03:  # the long runs on which a pattern or a loop may take quadratic time
            unit = chance.choice((span, new, b" ")) or b"0"
            new = unit * (chance.choice((LARGEST // 16, LARGEST)) // len(unit))
        data = data[:at] + new + data[at + chance.choice((0, len(span), len(new))) :]
    return data[: chance.randrange(len(data) + 1)] if chance.random() < 0.1 else data


def target(name: str) -> tuple[bytes, Callable[[bytes], object]]:
    if name in MARKER_WRITERS:
        return MARKER_WRITERS[name](captures.simulated_markers()), captures.read
    if name == "ldx":
        beside = partial(seeds.assert_sound_or_refused, seeds.SEEDS["ld"])
        return outing.ldx(8, 34).encode(), lambda data: beside(sidecar=data.decode(errors="replace"))
    return seeds.SEEDS[name], seeds.assert_sound_or_refused


def _run(task: bytes) -> Outcome:
    name, cases, seed = json.loads(task)
    sound, read = target(name)
    outcome = Outcome()
    for case in range(cases):
        data = mutated(sound, random.Random(f"{name} {seed} {case}"))
        start = time.process_time()
        try:
            with warnings.catch_warnings(action="error"), suppress(InputError):
                read(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            outcome.faults.setdefault(f"{place.filename}:{place.lineno}", f"case {case}: {error!r:.150}")
        if (seconds := time.process_time() - start) > SECONDS_CAP:
            outcome.faults.setdefault("too slow", f"case {case}: {seconds:.0f} s")
        outcome.slowest = max(outcome.slowest, seconds)
        outcome.memory = max(outcome.memory, psutil.Process().memory_info().rss)
    return outcome
