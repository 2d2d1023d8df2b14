"""Keeps what is slow to make, such as readings, from one run to the next."""

import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

CACHE = Path.home() / ".cache" / "subskill" / "evaluation"

Kept = TypeVar("Kept")


def cached(path: Path, make: Callable[..., Kept], *arguments: object) -> Kept:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{os.getpid()}")
        partial.write_bytes(pickle.dumps(make(*arguments)))
        partial.replace(path)
    kept: Kept = pickle.loads(path.read_bytes())
    return kept
