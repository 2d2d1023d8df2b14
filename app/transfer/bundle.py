"""The file that a model travels in: safetensors with a manifest, the weights, and a digest of both."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field

from app.errors import ProblemError
from app.http.fields import Slug
from app.models.schemas import ModelSettings
from assessment.answers import Report
from assessment.errors import NotReadyError
from assessment.fitting import fit
from assessment.model import Model
from assessment.prediction import predict
from assessment.records import Context, Person, TrialRecord
from assessment.skill import skill
from sports.layout import ContextSettings, Layout

MAX_BYTES = 2**29
_PARTS = ("manifest", "weights")
_AGAIN = "Export the model again, and send that file unchanged."


class ExportedContext(BaseModel):
    """The weights know it by its position in the manifest."""

    name: Slug
    course: Slug
    settings: ContextSettings
    layout: Layout


class Manifest(BaseModel):
    format: Literal[1] = 1
    settings: ModelSettings
    report: Report
    reference_gap: dict[Slug, float]
    contexts: list[ExportedContext] = Field(min_length=1, max_length=10_000)


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    model: Model

    def to_bytes(self) -> bytes:
        parts = [self.manifest.model_dump_json().encode(), self.model.to_bytes()]
        named = zip((*_PARTS, "digest"), (*parts, _digest(parts)), strict=True)
        return safetensors.numpy.save({name: np.frombuffer(part, np.uint8) for name, part in named})

    @staticmethod
    def from_bytes(content: bytes) -> "Bundle":
        try:
            arrays = safetensors.numpy.load(content)
            *parts, digest = (arrays[name].tobytes() for name in (*_PARTS, "digest"))
        except (safetensors.SafetensorError, KeyError):
            raise ProblemError(f"The file is cut short, or is no exported model. {_AGAIN}") from None
        if digest != _digest(parts):
            raise ProblemError(f"The file is damaged: its content does not match its digest. {_AGAIN}")
        try:
            bundle = Bundle(Manifest.model_validate_json(parts[0]), Model.from_bytes(parts[1]))
            _check_answers(bundle)
        except NotReadyError as error:
            raise ProblemError(f"The file's model cannot be used. {error}") from None
        except Exception as error:  # weights of the wrong names or shapes fail in any way that torch can
            raise ProblemError(
                "The file holds no model that this release can use. If a later release wrote it, upgrade."
            ) from error
        return bundle


def _digest(parts: list[bytes]) -> bytes:
    return b"".join(hashlib.sha256(part).digest() for part in parts)


def _check_answers(bundle: Bundle) -> None:
    """Assess one made-up trial in each context, so that a model which cannot answer is never stored."""
    model, exported = bundle.model, bundle.manifest.contexts
    if len({each.name for each in exported}) < len(exported):
        raise ValueError("two contexts have one name")
    for key, each in enumerate(exported):
        context, flat = Context(key, each.name, each.layout), np.ones(len(each.layout.axis.values))
        aligned = dict.fromkeys(model.spec.modelled_channels, flat)
        trial = TrialRecord(0, key, datetime.now(UTC), aligned, {model.spec.performance.metric: 1.0})
        fitted = fit(model, Person("", [trial]))
        if not np.isfinite(
            [*skill(model, fitted).embedding, predict(model, fitted, context).performance.value]
        ).all():
            raise ValueError("an answer is not a number")
