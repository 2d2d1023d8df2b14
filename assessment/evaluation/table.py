"""An evaluation as Markdown."""

from collections.abc import Iterable, Mapping, Sequence

from assessment.answers import Estimate
from assessment.evaluation.measures import COMPOSITES, MEASURES
from assessment.evaluation.results import Agreement, Evaluation, Measure, MethodName, MethodResult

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


def with_error(measure: Measure | None, decimals: int = 3) -> str:
    if measure is None:
        return MISSING
    error = "" if measure.standard_error is None else f" ({measure.standard_error:.{decimals}f})"
    return f"{measure.value:.{decimals}f}{error}"


def with_interval(estimate: Estimate) -> str:
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
