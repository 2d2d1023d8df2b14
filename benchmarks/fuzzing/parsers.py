"""Mutating a small sound file of each format, in a process with caps on its memory and time."""

import json
import random
import signal
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import psutil

from sports import InputError
from sports.formats.isolation import run_isolated
from tests.sports import captures
from tests.sports.formats import outing, seeds

MEMORY_CAP = 2**30
SECONDS_CAP = 5.0  # of processor time for one file
LARGEST = 2**20  # bytes that a mutation may add
RUN = 60_000  # bytes
REPEATED = (b"\n", b" ", b",", b"1", b"a", b'"', b"#", b"[", b"a,", b"a b\n")
MARKER_WRITERS = {
    "trc": captures.as_trc,
    "nexus": captures.as_nexus,
    "qualisys": captures.as_qualisys,
    "bvh": captures.as_bvh,
    "marker table": captures.as_marker_table,
    "json markers": captures.as_json,
}
FORMATS = [*seeds.SEEDS, "ldx", *MARKER_WRITERS]


class _TooSlow(BaseException):
    """Not an Exception, so that no reader can take it for damage."""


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
        if chance.random() < 0.03:
            unit = chance.choice((span, new, b" ")) or b"0"
            new = unit * (chance.choice((LARGEST // 16, LARGEST)) // len(unit))
        data = data[:at] + new + data[at + chance.choice((0, len(span), len(new))) :]
    return data[: chance.randrange(len(data) + 1)] if chance.random() < 0.1 else data


def with_long_runs(data: bytes) -> Iterator[bytes]:
    """A pattern or a loop may take quadratic time on a run of one character."""
    for at in (0, data.find(b"\n") + 1, len(data) // 2):
        yield from (data[:at] + unit * (RUN // len(unit)) + data[at:] for unit in REPEATED)


def _too_slow(*_: object) -> None:
    raise _TooSlow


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
    signal.signal(signal.SIGPROF, _too_slow)
    at_random = (mutated(sound, random.Random(f"{name} {seed} {case}")) for case in range(cases))
    for case, data in enumerate(chain(at_random, with_long_runs(sound))):
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, SECONDS_CAP)
        try:
            with warnings.catch_warnings(action="error"), suppress(InputError):
                read(data)
        except (Exception, _TooSlow) as error:
            ours = [at for at in traceback.extract_tb(error.__traceback__) if "sports" in at.filename]
            outcome.faults.setdefault(
                f"{ours[-1].filename}:{ours[-1].lineno}", f"case {case}: {error!r:.150}"
            )
        signal.setitimer(signal.ITIMER_PROF, 0)
        outcome.slowest = max(outcome.slowest, time.process_time() - start)
        outcome.memory = max(outcome.memory, psutil.Process().memory_info().rss)
    return outcome
