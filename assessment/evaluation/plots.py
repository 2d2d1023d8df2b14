"""An evaluation as pictures."""

from collections.abc import Callable, Mapping
from functools import partial
from io import BytesIO
from typing import NamedTuple

from assessment.evaluation.measures import COMPOSITES, MEASURES
from assessment.evaluation.results import Evaluation, MethodName
from assessment.evaluation.table import TITLES, title

OURS, OTHERS = "#c2410c", "#475569"
COLUMNS = 4


class Mark(NamedTuple):
    value: float
    low: float
    high: float


Panels = dict[str, dict[MethodName, Mark]]


def plots(evaluation: Evaluation) -> dict[str, Callable[[], bytes]]:
    """Return a function that draws each PNG, by file name. A plot with nothing to show is left out."""
    measures: Panels = {}
    for name, kind in MEASURES.items():
        marks = measures[f"{kind.title} ({'higher' if kind.better > 0 else 'lower'} is better)"] = {}
        for method, result in evaluation.methods.items():
            if found := result.measures[name]:
                error = found.standard_error or 0
                marks[method] = Mark(found.value, found.value - error, found.value + error)
    composites: Panels = {
        title(name): {
            method: Mark(value, 0, value)
            for method, result in evaluation.methods.items()
            if (value := result.composites[name]) is not None
        }
        for name in COMPOSITES
    }
    rated = {method: result.agreement for method, result in evaluation.methods.items() if result.agreement}
    ratings: Panels = {
        "Spearman": {method: Mark(**dict(own.spearman)) for method, own in rated.items()},
        "Less that of median performance": {
            m: Mark(**dict(own.over_median_performance)) for m, own in rated.items()
        },
    }
    figures = {
        "measures.png": ("Held-out measures, with one standard error either way", measures),
        "composites.png": (
            "Composites: sums of measures scaled from the worst method to the best",
            composites,
        ),
        "ratings.png": ("Agreement with the ratings, with 90% bootstrap intervals", ratings),
    }
    return {
        file: partial(_draw, heading, panels)
        for file, (heading, panels) in figures.items()
        if any(panels.values())
    }


def _draw(heading: str, panels: Mapping[str, Mapping[MethodName, Mark]]) -> bytes:
    from matplotlib.figure import Figure  # most processes never need it

    panels = {name: marks for name, marks in panels.items() if marks}
    methods = [method for method in TITLES if any(method in marks for marks in panels.values())]
    columns, rows = min(len(panels), COLUMNS), -(-len(panels) // COLUMNS)
    size = (2 + 3.2 * max(columns, 2), 0.4 + rows * (0.9 + 0.26 * len(methods)))
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(heading)
    for index, (name, marks) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        for method, mark in marks.items():
            row, colour = methods.index(method), OURS if method == "default" else OTHERS
            axes.plot([mark.low, mark.high], [row, row], color=colour)
            axes.plot(mark.value, row, "o", color=colour)
        axes.set_yticks(range(len(methods)), [TITLES[method] for method in methods])
        axes.set_ylim(len(methods) - 0.5, -0.5)
        axes.set_title(name, fontsize="medium")
        axes.tick_params(left=False, labelleft=index % columns == 0)
        axes.grid(color="0.92")
    png = BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return png.getvalue()
