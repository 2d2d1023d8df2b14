"""An evaluation's table and plots. They are made on demand, so that a job's row stays small."""

from collections.abc import Callable

from assessment.evaluation.plots import plots
from assessment.evaluation.results import Evaluation
from assessment.evaluation.table import markdown

MEDIA_TYPES = {"md": "text/markdown", "png": "image/png"}


def files_of(evaluation: Evaluation) -> dict[str, Callable[[], bytes]]:
    return {"table.md": lambda: markdown(evaluation).encode(), **plots(evaluation)}
