"""The noise figures of docs/baseball.md: python -m benchmarks.noisy_swings FOLDER_OF_REAL_DATA

Adds independent jitter to every coordinate of the real tennis strokes, and compares them with the clean ones.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

from sports import InputError
from sports.signals import Channels
from sports.trial import ParsedTrial
from tests.sports.baseball.damage import TOLERANCE, filmed
from tests.sports.captures import read_capture, swings

RATE = 100
CASES = ((0.01, 100), (0.01, 60), (0.01, 30))  # metres of jitter, and frames a second
SAME_STROKE = 0.3  # s


def counted(markers: Channels, rate: int) -> list[ParsedTrial]:
    try:
        return [trial for trial in swings(markers, rate=rate) if not trial.skipped]
    except InputError:
        return []


def main(data: Path) -> None:
    captures = (read_capture(file.read_bytes()) for file in sorted((data / "swings/tennis").glob("*.trc")))
    recordings = [{name: path / 1000 for name, path in capture.markers.items()} for capture in captures]
    clean = [counted(markers, RATE) for markers in recordings]
    for size, rate in CASES:
        pairs, found = [], 0
        for seed, (markers, truths) in enumerate(zip(recordings, clean, strict=True)):
            random, video = np.random.default_rng(seed), filmed(markers, RATE, np.arange(0, 60, 1 / rate))
            noisy = counted({n: path + random.normal(0, size, path.shape) for n, path in video.items()}, rate)
            found += len(noisy)
            matches = ((a, b) for a, b in product(noisy, truths) if abs(a.offset - b.offset) < SAME_STROKE)
            pairs += [(a.metrics, b.metrics) for a, b in matches]
        print(f"{100 * size:g} cm at {rate} Hz: {found} found, {len(pairs)} of the {sum(map(len, clean))}")
        for name in TOLERANCE:
            if len(both := np.array([(a[name], b[name]) for a, b in pairs if name in a and name in b])):
                errors = 100 * (both[:, 0] / both[:, 1] - 1) if "speed" in name else both[:, 0] - both[:, 1]
                print(f"  {name:18} in {len(both):3}: {errors.mean():+.1f}, sd {errors.std():.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
