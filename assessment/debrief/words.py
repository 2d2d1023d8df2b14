"""Numbers and names as a sport writes them."""

import re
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


def spoken(spec: DomainSpec, segment: str) -> str:
    """Its name within a sentence: "the corner at 640 m", "the hip turn phase", but "La Source" and "T4"."""
    if re.match(r"[A-Z][a-z]+ at \d", segment):
        return f"the {segment[0].lower()}{segment[1:]}"
    if re.fullmatch(r"(?!the )[a-z][a-z_ -]*", segment):
        noun = f" {spec.display.segment}"
        return f"the {segment.replace('_', ' ').removesuffix(noun)}{noun}"
    return segment


def measure_name(spec: DomainSpec) -> str:
    name = spec.performance.metric
    return spec.display.duration if name == DURATION else name.replace("_", " ")


def amount(spec: DomainSpec, value: float) -> str:
    """The size of a loss or a gain, to about two figures."""
    name, unit = spec.performance.metric, spec.metric(spec.performance.metric).unit
    text = written(
        spec, abs(value), unit, min(abs(value), 0.01) if name == DURATION else min(abs(value) / 5, 1)
    )
    return text if name == DURATION else f"{text} {'of' if unit else 'in'} {measure_name(spec)}"


def result(spec: DomainSpec, value: float) -> str:
    """A trial's performance."""
    if spec.performance.metric != DURATION:
        text = written(spec, value, spec.metric(spec.performance.metric).unit, abs(value) / 100)
        return re.sub(r"^(-?\d+)(?:\.0+|(\.\d*?)0+)\b", r"\1\2", text)  # a mark of 4 is not 4.00
    minutes, seconds = divmod(round(value, 3), _MINUTE)
    return f"{minutes:.0f}:{seconds:06.3f}" if minutes else f"{seconds:.3f} s"
