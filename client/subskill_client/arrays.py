"""The types that the client adds to the service's JSON: NumPy arrays, and tables held as columns.

The types of the JSON answers themselves are generated, in `answers.py`.
"""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Traces = dict[str, Array]  # by channel, with NaN for a missing sample
Json = dict[str, Any]
Conditions = Mapping[str, str | float]


class Table(TypedDict):
    """The rows of a table, and the time at which it was read."""

    as_of: str  # pass it as `since` to get what changes next
    items: list[Json]


class Embeddings(TypedDict):
    """A table of embeddings, held as one array for each column.

    `embedding` is a matrix with one row for each row of the table, and `dimensions` names its columns.
    """

    model: int
    dimensions: NDArray[np.str_]
    participant: NDArray[np.str_]
    trials: NDArray[np.int64]
    group: NDArray[np.str_]  # embeddings can be compared only within one group
    stale: NDArray[np.bool_]  # pending work could still change the row
    embedding: Array


class LessonRows(Embeddings):
    """A table of embeddings with one row for each item of a lesson.

    Missing text is "" and a missing number is NaN. `model` is 0 if the domain has no model.
    """

    lesson: NDArray[np.int64]
    context: NDArray[np.str_]
    given_at: NDArray[np.datetime64]  # UTC
    coach: NDArray[np.str_]
    segment: NDArray[np.str_]
    cause: NDArray[np.str_]
    drill: NDArray[np.str_]
    note: NDArray[np.str_]
    advice: NDArray[np.str_]
    gain: Array  # by the next outing
    gain_low: Array
    gain_high: Array
    changed: NDArray[np.bool_]
    seen_in_training: NDArray[np.bool_]


class TrialEmbeddings(Embeddings):
    """A table of embeddings with one row for each trial."""

    trial: NDArray[np.int64]
    context: NDArray[np.str_]
    recorded_at: NDArray[np.datetime64]  # UTC
    seen_in_training: NDArray[np.bool_]
