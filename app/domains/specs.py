"""From a request to a spec, and whether a domain's spec may be changed to it."""

from collections.abc import Iterator
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from sqlalchemy import Connection, select

from app.domains.schemas import DomainRequest
from app.domains.store import Domain
from app.errors import ConflictError, ProblemError
from app.storage.tables.cohort import drills, participants, trials
from sports.catalogue import PRESETS
from sports.spec import DomainSpec


def spec_from(request: DomainRequest) -> DomainSpec:
    stated = request.model_dump(exclude_unset=True, exclude_none=True)
    if request.preset:
        stated = _onto_preset(request.preset, stated)
    performance = stated.get("performance", {})
    if metric := stated.get("metrics", {}).get(performance.get("metric")):
        performance.setdefault("better", metric["better"])
    try:
        spec = DomainSpec.model_validate(stated)
    except ValidationError as error:
        raise RequestValidationError([{**f, "loc": ("body", *f["loc"])} for f in error.errors()]) from None
    if spec.preset:
        preset = PRESETS[spec.preset].spec
        if clash := next(_redefinitions(preset, spec, set(preset.metrics)), None):
            raise ProblemError(f"The preset {spec.preset} fixes {clash}: leave it as the preset has it.")
    return spec


def _onto_preset(name: str, stated: dict[str, Any]) -> dict[str, Any]:
    if name not in PRESETS:
        raise ProblemError(f"There is no preset {name}: choose {' or '.join(PRESETS)}, or give a full spec.")
    preset = PRESETS[name].spec.model_dump()
    merged = preset | stated
    for part in ("channels", "metrics", "subskills", "conditions"):
        added = stated.get(part, {})
        merged[part] = preset[part] | {key: preset[part].get(key, {}) | value for key, value in added.items()}
    for key, subskill in preset["subskills"].items():
        both = [*subskill["metrics"], *merged["subskills"][key]["metrics"]]
        merged["subskills"][key]["metrics"] = list(dict.fromkeys(both))
    return merged


def _redefinitions(old: DomainSpec, new: DomainSpec, metrics: set[str]) -> Iterator[str]:
    """What `new` changes about how trials are read, or about what a value of one of `metrics` means."""
    if new.preset != old.preset:
        yield "the preset"
    if new.axis != old.axis:
        yield "the axis"
    for name, channel in old.channels.items():
        for field in ("unit", "interpolation", "modelled"):
            if getattr(new.channels.get(name), field, None) != getattr(channel, field):
                yield f"the channel {name} ({field}: {getattr(channel, field)})"
    for name in sorted(metrics & set(old.metrics)):
        for field in ("unit", "better"):
            if getattr(new.metrics.get(name), field, None) != getattr(old.metrics[name], field):
                yield f"the metric {name} ({field}: {getattr(old.metrics[name], field) or 'none'})"


def check_change(connection: Connection, domain: Domain, new: DomainSpec) -> None:
    """Refuse a spec under which stored trials, drills or models would mean something else."""
    members = select(participants.c.id).where(participants.c.domain_id == domain.id)
    shown = select(trials.c.metrics, trials.c.counts).where(trials.c.participant_id.in_(members))
    stored = [(set(metrics), counts) for metrics, counts in connection.execute(shown)]
    drilled = connection.scalars(select(drills.c.results).where(drills.c.participant_id.in_(members)))
    in_use: set[str] = set().union(*(names for names, _ in stored), *drilled)
    has_model = domain.current_version is not None
    if has_model:
        in_use |= set(domain.spec.metrics)
    remedy = "keep it as it is, or make a new domain"
    old = domain.spec if stored or has_model else new.model_copy(update={"metrics": domain.spec.metrics})
    if clash := next(_redefinitions(old, new, in_use), None):
        raise ConflictError(f"This changes {clash}, which stored results depend on: {remedy}.")
    if new.performance == domain.spec.performance:
        return
    if has_model:
        raise ConflictError(f"The domain's models rank people by {domain.spec.performance.metric}: {remedy}.")
    if any(counts and new.performance.metric not in names for names, counts in stored):
        raise ConflictError(
            f"Some stored trials lack {new.performance.metric}, the new performance: {remedy}."
        )
