"""Metrics and conditions that a caller gives a trial. They overrule its file whenever that is cut."""

from collections.abc import Mapping
from typing import Any

from app.errors import ProblemError
from sports.spec import DURATION, DomainSpec

Attached = dict[str, dict[str, Any]]
"""By column, `metrics` or `conditions`, then by name. None says that the trial has no such value."""


def checked(
    spec: DomainSpec, metrics: Mapping[str, float | None], conditions: Mapping[str, str | float | None]
) -> Attached:
    """What a request gives, as it is stored."""
    if DURATION in metrics:
        raise ProblemError("A trial's duration comes from its own clock: leave it out of the metrics.")
    for kind, given, known in (("metric", metrics, spec.metrics), ("condition", conditions, spec.conditions)):
        if unknown := [name for name, value in given.items() if value is None and name not in known]:
            raise ProblemError(f"There is no {kind} {unknown[0]} to remove: GET the domain lists them.")
    spec.check_metrics(present(metrics))
    stated: Attached = {
        "metrics": dict(metrics),
        "conditions": dict.fromkeys(conditions) | spec.read_conditions(present(conditions)),
    }
    return {column: values for column, values in stated.items() if values}


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def overlaid(trial: Any, *layers: Attached) -> dict[str, Any]:
    """The columns of a stored or freshly cut trial once `layers` are attached. The last one wins."""
    attached: Attached = {}
    for layer in layers:
        attached |= {column: attached.get(column, {}) | values for column, values in layer.items() if values}
    return {
        "attached": attached,
        "metrics": present(trial.metrics | attached.get("metrics", {})),
        "conditions": present(trial.conditions | attached.get("conditions", {})),
    }
