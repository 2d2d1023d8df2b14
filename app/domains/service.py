"""Turns a request into a domain's spec, and checks that stored results keep their meaning under it."""

from collections.abc import Iterator

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from sqlalchemy import Connection, select

from app.domains.schemas import DomainRequest
from app.domains.store import Domain
from app.errors import ConflictError, ProblemError
from app.storage.tables.cohort import drills, participants, trials
from sports.catalogue import PRESETS, onto_preset
from sports.spec import DomainSpec


def spec_from(request: DomainRequest) -> DomainSpec:
    stated = request.model_dump(exclude_unset=True, exclude_none=True)
    if request.preset:
        stated = onto_preset(request.preset, stated)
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


def _redefinitions(old: DomainSpec, new: DomainSpec, metrics: set[str]) -> Iterator[str]:
    """What `new` changes about how trials are read, or about what a value of one of `metrics` means."""
    for field in ("preset", "axis", "repetitions", "alignment", "phases"):
        if getattr(new, field) != getattr(old, field):
            yield f"the {field}"
    for name, channel in old.channels.items():
        for field in ("unit", "interpolation", "modelled"):
            if getattr(new.channels.get(name), field, None) != getattr(channel, field):
                yield f"the channel {name} ({field}: {getattr(channel, field)})"
    for name in sorted(metrics & set(old.metrics)):
        measured = ("channel", "statistic", "part") if old.metrics[name].channel else ()
        for field in ("unit", "better", *measured):
            if getattr(new.metrics.get(name), field, None) != getattr(old.metrics[name], field):
                yield f"the metric {name} ({field}: {getattr(old.metrics[name], field) or 'none'})"
    for name, condition in old.conditions.items():
        now = new.conditions.get(name)
        lost = set(condition.values or [""]) - set((now and now.values) or [""])
        if now is None or now.unit != condition.unit or lost:
            yield f"the condition {name} ({', '.join(condition.values or [condition.unit or 'a number'])})"


def spec_conflict(trained: DomainSpec, spec: DomainSpec) -> str | None:
    """Why a model that was trained under one spec cannot answer for trials that are read under another."""
    lacking = [f"the subskill {name}" for name in trained.subskills if name not in spec.subskills]
    ranking = [] if trained.performance == spec.performance else ["the performance measure"]
    return next(iter([*_redefinitions(trained, spec, set(trained.metrics)), *lacking, *ranking]), None)


def check_change(connection: Connection, domain: Domain, new: DomainSpec) -> None:
    """Refuse a spec under which stored trials, drills or models would mean something else."""
    members = select(participants.c.id).where(participants.c.domain_id == domain.id)
    shown = select(trials.c.metrics).where(trials.c.participant_id.in_(members))
    stored = {frozenset(metrics) for metrics in connection.scalars(shown)}
    drilled = connection.scalars(select(drills.c.results).where(drills.c.participant_id.in_(members)))
    in_use: set[str] = set().union(*stored, *drilled)
    has_model = domain.current_version is not None
    if has_model:
        in_use |= set(domain.spec.metrics)
    remedy = "keep it as it is, or make a new domain"
    old = domain.spec if stored or has_model else new.model_copy(update={"metrics": domain.spec.metrics})
    if clash := next(_redefinitions(old, new, in_use), None):
        raise ConflictError(f"This changes {clash}, which stored results depend on: {remedy}.")
    if has_model and new.performance != domain.spec.performance:
        raise ConflictError(f"The domain's models rank people by {domain.spec.performance.metric}: {remedy}.")
