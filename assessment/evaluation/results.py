"""An evaluation's settings and its result, and that result as Markdown tables and as plots.

The API takes the settings and stores the result that `measures.evaluate` returns. It renders the tables and
plots from the stored result whenever they are asked for.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from io import BytesIO
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from assessment.answers import Estimate

MethodName = Literal[
    "default",
    "paper",
    "paper_without_swaps",
    "paper_without_bases",
    "simclr",
    "beta_vae",
    "ae",
    "ae_lc",
    "median_performance",
    "context_mean",
    "shrunk_mean",
    "linear_regression",
]
METHOD_NAMES: tuple[MethodName, ...] = get_args(MethodName)


class EvaluationSettings(BaseModel):
    """Which methods an evaluation compares, and how it holds people out."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    methods: list[MethodName] = Field(list(METHOD_NAMES), min_length=1, max_length=len(METHOD_NAMES))
    folds: int = Field(5, ge=2, le=20, description="Each participant is held out in one of them.")
    seed: int = Field(0, ge=0, lt=2**31)
    given: int = Field(4, ge=1, le=200, description="How many of a held-out person's trials a method sees.")
    groups: dict[str, str] = Field({}, description="Skill groups by participant. Else thirds by performance.")
    ratings: dict[str, FiniteFloat] = Field({}, description="By participant; higher is better.")


class MeasureSummary(BaseModel):
    """One measure's mean over the folds, with its standard error."""

    value: float
    standard_error: float | None = Field(description="Null when only one fold gave a value.")


class Agreement(BaseModel):
    """Spearman correlation between a method's overall skill and the ratings, with 90% bootstrap intervals."""

    participants: int
    spearman: Estimate
    over_median_performance: Estimate = Field(description="The difference, on the same resamples.")


class MethodResult(BaseModel):
    """One method's results. A value is null if the method cannot give it or the data cannot show it."""

    measures: dict[str, MeasureSummary | None]
    composites: dict[str, float | None]
    agreement: Agreement | None


class Evaluation(BaseModel):
    """The result of an evaluation. It names no participant."""

    participants: int
    trials: int
    folds: int
    seed: int
    given: int
    untrained_context: str | None = Field(description="Left out of training, to predict out of context.")
    methods: dict[MethodName, MethodResult]
    notes: list[str]


class MeasureDefinition(NamedTuple):
    """A measure's title, the composite score that it is part of, and which direction is better."""

    title: str
    composite: str
    better: int  # 1 if a higher value is better, and -1 if a lower one is


MEASURES = {
    "silhouette": MeasureDefinition("Silhouette", "construct_validity", 1),
    "test_retest": MeasureDefinition("Test-retest", "construct_validity", 1),
    "rmse_in_context": MeasureDefinition("RMSE in context", "predictive_utility", -1),
    "rmse_out_of_context": MeasureDefinition("RMSE out of context", "predictive_utility", -1),
    "alignment_ratio": MeasureDefinition("AR", "interpretability", 1),
    "targeted_change_index": MeasureDefinition("TCI", "interpretability", 1),
    "relative_influence_ratio": MeasureDefinition("RIR", "interpretability", 1),
}
COMPOSITES = list(dict.fromkeys(kind.composite for kind in MEASURES.values()))


MISSING = "-"
TITLES: dict[MethodName, str] = {
    "default": "Default recipe",
    "paper": "Paper as written",
    "paper_without_swaps": "Paper, no swaps",
    "paper_without_bases": "Paper, no bases",
    "simclr": "SimCLR",
    "beta_vae": "beta-VAE",
    "ae": "AE",
    "ae_lc": "AE-LC",
    "median_performance": "Median performance",
    "context_mean": "Context's mean",
    "shrunk_mean": "Own mean, shrunk",
    "linear_regression": "Linear regression",
}


def markdown(evaluation: Evaluation) -> str:
    """Return the evaluation as Markdown: its scope, the tables of measures and ratings, and its notes."""
    scope = (
        f"{evaluation.participants} participants held out in {evaluation.folds} folds, each assessed from "
        f"up to {evaluation.given} trials. Means over folds, with standard errors in brackets. A dash marks "
        "what a method cannot give or the data cannot show."
    )
    rated = {name: result.agreement for name, result in evaluation.methods.items() if result.agreement}
    parts = [scope, measures_table(evaluation.methods), agreement_table(rated), *evaluation.notes]
    return "\n\n".join(filter(None, parts)) + "\n"


def measures_table(methods: Mapping[MethodName, MethodResult]) -> str:
    heads = [f"{kind.title} {'↑' if kind.better > 0 else '↓'}" for kind in MEASURES.values()]
    rows = (
        [
            TITLES[name],
            *(with_error(result.measures[measure]) for measure in MEASURES),
            *(MISSING if value is None else f"{value:.2f}" for value in result.composites.values()),
        ]
        for name, result in methods.items()
    )
    return table(["Method", *heads, *map(title, COMPOSITES)], rows)


def agreement_table(methods: Mapping[MethodName, Agreement]) -> str:
    rows = (
        [
            TITLES[name],
            str(own.participants),
            with_interval(own.spearman),
            with_interval(own.over_median_performance),
        ]
        for name, own in methods.items()
    )
    return table(["Method", "Rated", "Spearman (90% interval)", "Less that of median performance"], rows)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, without the rows and columns that are empty throughout."""
    filled = [row for row in rows if set(row[1:]) != {MISSING}]
    if not filled:
        return ""
    kept = [column for column in range(len(heads)) if any(row[column] != MISSING for row in filled)]
    lines = (heads, ["---"] * len(heads), *filled)
    return "\n".join(f"| {' | '.join(line[column] for column in kept)} |" for line in lines)


def title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def with_error(measure: MeasureSummary | None, decimals: int = 3) -> str:
    """Format a mean with its standard error in brackets, such as `0.193 (0.011)`."""
    if measure is None:
        return MISSING
    error = "" if measure.standard_error is None else f" ({measure.standard_error:.{decimals}f})"
    return f"{measure.value:.{decimals}f}{error}"


def with_interval(estimate: Estimate) -> str:
    """Format an estimate with its interval in brackets, such as `0.89 (0.80 to 0.93)`."""
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"


DEFAULT_COLOUR, OTHER_COLOUR = "#c2410c", "#475569"
COLUMNS = 4


class ErrorBar(NamedTuple):
    value: float
    low: float
    high: float


Panels = dict[str, dict[MethodName, ErrorBar]]
"""The content of one figure: for each panel's title, an error bar for each method."""


def plots(evaluation: Evaluation) -> dict[str, Callable[[], bytes]]:
    """Return a function that draws each PNG, by file name. A plot with nothing to show is left out."""
    measures: Panels = {}
    for name, kind in MEASURES.items():
        marks = measures[f"{kind.title} ({'higher' if kind.better > 0 else 'lower'} is better)"] = {}
        for method, result in evaluation.methods.items():
            if found := result.measures[name]:
                error = found.standard_error or 0
                marks[method] = ErrorBar(found.value, found.value - error, found.value + error)
    composites: Panels = {
        title(name): {
            method: ErrorBar(value, 0, value)
            for method, result in evaluation.methods.items()
            if (value := result.composites[name]) is not None
        }
        for name in COMPOSITES
    }
    rated = {method: result.agreement for method, result in evaluation.methods.items() if result.agreement}
    ratings: Panels = {
        "Spearman": {method: ErrorBar(**dict(own.spearman)) for method, own in rated.items()},
        "Less that of median performance": {
            m: ErrorBar(**dict(own.over_median_performance)) for m, own in rated.items()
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


def _draw(heading: str, panels: Mapping[str, Mapping[MethodName, ErrorBar]]) -> bytes:
    """Return a PNG with one panel for each measure, in which each method has a row with an error bar."""
    from matplotlib.figure import Figure  # imported late, because it is slow and few processes draw

    panels = {name: marks for name, marks in panels.items() if marks}
    methods = [method for method in TITLES if any(method in marks for marks in panels.values())]
    columns, rows = min(len(panels), COLUMNS), -(-len(panels) // COLUMNS)
    size = (2 + 3.2 * max(columns, 2), 0.4 + rows * (0.9 + 0.26 * len(methods)))
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(heading)
    for index, (name, marks) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        for method, mark in marks.items():
            row, colour = methods.index(method), DEFAULT_COLOUR if method == "default" else OTHER_COLOUR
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
