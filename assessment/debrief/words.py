"""Numbers as a sport writes them."""

from collections.abc import Sequence

from sports.facts import written
from sports.spec import DURATION, DomainSpec

_MINUTE = 60


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def measure_name(spec: DomainSpec) -> str:
    name = spec.performance.metric
    return spec.display.duration if name == DURATION else name.replace("_", " ")


def amount(spec: DomainSpec, value: float) -> str:
    """The size of a loss or a gain, to about two figures."""
    name, unit = spec.performance.metric, spec.metric(spec.performance.metric).unit
    text = written(spec, abs(value), unit, 0.01 if name == DURATION else min(abs(value) / 5, 1))
    return (
        text
        if name == DURATION
        else f"{text} of {measure_name(spec)}"
        if unit
        else f"{text} in {measure_name(spec)}"
    )


def result(spec: DomainSpec, value: float) -> str:
    """A trial's performance."""
    if spec.performance.metric != DURATION:
        return written(spec, value, spec.metric(spec.performance.metric).unit, abs(value) / 100)
    minutes, seconds = divmod(round(value, 3), _MINUTE)
    return f"{minutes:.0f}:{seconds:06.3f}" if minutes else f"{seconds:.3f} s"
