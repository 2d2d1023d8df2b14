"""`Participant`, which uploads one person's trials and fetches the service's answers about them."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from subskill_client import answers
from subskill_client.api import (
    Api,
    Conditions,
    Json,
    Moment,
    Traces,
    encode,
    name_value_pairs,
    path_segment,
    with_arrays,
    with_nulls,
    with_sidecar,
)

_CREATED = 201
WAIT = 30.0  # the default number of seconds to wait for pending work that could change an answer


class ModelOptions(TypedDict, total=False):
    """Options that choose the model version and the trials that an answer is computed from.

    The defaults are the current model and the domain's window of recent trials.
    """

    model: int | None
    last: int | None
    until: Moment | None


class PredictionOptions(ModelOptions, total=False):
    """`ModelOptions`, with the conditions to predict for: by default, those of the person's latest trial."""

    conditions: Conditions | None
    wait: float  # seconds to wait for pending work that could change the answer


class Participant:
    """One person in a domain. Get one from `Domain.participant`."""

    def __init__(self, api: Api, domain_path: str, name: str) -> None:
        self._api, self.name, self.path = api, name, f"{domain_path}/participants/{path_segment(name)}"

    def describe(self) -> Json:
        """Return the participant's number of trials in each context, and a summary of their skill."""
        return cast(Json, self._api.get(self.path))

    def upload(
        self,
        file: str | PathLike[str] | bytes,
        context: str,
        *,
        recorded_at: Moment | None = None,
        columns: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
        rate: float | None = None,
        conditions: Conditions | None = None,
        metrics: Mapping[str, float] | None = None,
        label: str | None = None,
        any_vehicle: bool = False,
        dry_run: bool = False,
    ) -> answers.Upload:
        """Upload a recording as its logger saved it, given by path or as bytes, and return its trials.

        `columns` maps a channel to the file's column for it, and `units` maps a channel to its unit. `rate`
        is the sample rate in Hz, for a file whose time column is missing or wrong. A MoTeC `.ld` file that is
        given by path is sent with the `.ldx` file beside it.
        """
        params = {
            "context": context,
            "recorded_at": recorded_at,
            "column": name_value_pairs(columns),
            "unit": name_value_pairs(units),
            "rate": rate,
            "condition": name_value_pairs(conditions),
            "metric": name_value_pairs(metrics),
            "label": label,
            "any_vehicle": any_vehicle,
            "dry_run": dry_run,
        }
        body = file if isinstance(file, bytes) else with_sidecar(Path(file))
        response = self._api.request("POST", f"{self.path}/trials", body, params=params, repeatable=True)
        return cast(answers.Upload, {"new": response.status_code == _CREATED, **response.json()})

    def add_trial(
        self,
        channels: Mapping[str, ArrayLike],
        context: str,
        *,
        units: Mapping[str, str] | None = None,
        metrics: Mapping[str, float] | None = None,
        recorded_at: Moment | None = None,
        conditions: Conditions | None = None,
    ) -> answers.Upload:
        """Upload one trial from arrays of equal length, one of them `time`. NaN marks a missing value."""
        body = {
            "channels": {name: with_nulls(values) for name, values in channels.items()},
            "units": units or {},
            "metrics": {name: with_nulls(value) for name, value in (metrics or {}).items()},
        }
        return self.upload(encode(body), context, recorded_at=recorded_at, conditions=conditions)

    def add_drills(self, values: Mapping[str, float], *, measured_at: Moment | None = None) -> Json:
        """Store the results of drills or tests, by metric name. `measured_at` defaults to now."""
        # The date is set here, so that the server recognises a retry as a duplicate.
        body = {"values": values, "measured_at": measured_at or datetime.now(UTC)}
        response = self._api.request("POST", f"{self.path}/metrics", body, repeatable=True)
        return cast(Json, response.json())

    def trials(
        self, context: str | None = None, status: Literal["counted", "skipped", "all"] = "counted"
    ) -> Iterator[answers.Trial]:
        """Yield the participant's trials, oldest first. By default, skipped trials are left out."""
        return self._api.items(f"{self.path}/trials", context=context, status=status)

    def update_trial(
        self,
        trial: int,
        *,
        metrics: Mapping[str, float | None] | None = None,
        conditions: Mapping[str, str | float | None] | None = None,
        excluded: bool | None = None,
        recorded_at: Moment | None = None,
    ) -> answers.Trial:
        """Change a trial's metrics, conditions or date, or exclude it from assessment or restore it.

        A metric or condition whose value is None is removed.
        """
        body = {
            "metrics": metrics,
            "conditions": conditions,
            "excluded": excluded,
            "recorded_at": recorded_at,
        }
        answer = self._api.request("PATCH", f"{self.path}/trials/{trial}", body, repeatable=True)
        return cast(answers.Trial, answer.json())

    def uploads(self) -> Iterator[Json]:
        """Yield the participant's stored files, in the order in which they were uploaded."""
        return self._api.items(f"{self.path}/uploads")

    def update_upload(self, upload: int, *, conditions: Mapping[str, str | float | None]) -> Json:
        """Set conditions for all the trials of a file."""
        path, body = f"{self.path}/uploads/{upload}", {"conditions": conditions}
        return cast(Json, self._api.request("PATCH", path, body, repeatable=True).json())

    def samples(self, trial: int) -> Traces:
        """Return a trial's channels as arrays, at the recording's sample rate and in the domain's units."""
        answer = with_arrays(self._api.get(f"{self.path}/trials/{trial}"), "samples")
        return cast(Traces, answer["samples"])

    def skill(
        self, context: str | None = None, *, wait: float = WAIT, **options: Unpack[ModelOptions]
    ) -> answers.Skill:
        """Return the participant's percentile, subskill scores and embedding.

        The call waits up to `wait` seconds for pending work, such as the fit after an upload. If that work
        has still not finished, the answer's `stale` is true.
        """
        answer = self._api.get(f"{self.path}/skill", context=context, wait=wait, **options)
        answer["embedding"] = np.array(answer["embedding"], np.float64)
        for subskill in answer["subskills"].values():
            subskill["slice"] = np.array(subskill["slice"], np.float64)
        return cast(answers.Skill, answer)

    def debrief(
        self,
        context: str,
        *,
        until: Moment | None = None,
        against: Literal["expert", "best", "other"] | None = None,
        other: str | None = None,
        conditions: Mapping[str, str] | None = None,
        model: int | None = None,
        wait: float = WAIT,
    ) -> answers.Debrief:
        """Return the review of the participant's latest outing in a context. It needs no model or cohort.

        `conditions` chooses which of the outing's trials are reviewed. The answer is `stale` if work that
        could change it is still pending after `wait` seconds.
        """
        params = {
            "until": until,
            "against": against,
            "other": other,
            "condition": name_value_pairs(conditions),
        }
        answer = self._api.get(f"{self.path}/debrief", context=context, model=model, wait=wait, **params)
        return cast(answers.Debrief, answer)

    def brief(self, context: str, *, wait: float = WAIT) -> answers.Brief:
        """Return one cue for the next trial, with its cautions and a summary of the participant's skill.

        The answer is short enough to speak aloud or to put in a language model's prompt.
        """
        return cast(answers.Brief, self._api.get(f"{self.path}/brief", context=context, wait=wait))

    def add_lesson(
        self,
        context: str,
        items: Sequence[Mapping[str, str | None]] | None = None,
        *,
        coach: str | None = None,
        given_at: Moment | None = None,
    ) -> answers.Lesson:
        """Record what the participant was taught. Without `items`, record the focus of their debrief.

        Each item has a `segment`, and may have a `cause`, a `drill` and a `note`.
        """
        # The date is set here, so that the server recognises a retry as a duplicate.
        body = {"context": context, "items": items, "coach": coach, "given_at": given_at or datetime.now(UTC)}
        return cast(
            answers.Lesson, self._api.request("POST", f"{self.path}/lessons", body, repeatable=True).json()
        )

    def lessons(self, context: str | None = None) -> Iterator[answers.Lesson]:
        """Yield the participant's lessons, oldest first. Each item has its outcome at the next outing."""
        return self._api.items(f"{self.path}/lessons", context=context)

    def delete_lesson(self, lesson: int) -> None:
        self._api.request("DELETE", f"{self.path}/lessons/{lesson}")

    def comparison(
        self,
        trial: int,
        *,
        against: Literal["usual", "best", "expert"] | None = None,
        other: str | None = None,
        against_trial: int | None = None,
        until: Moment | None = None,
        model: int | None = None,
    ) -> answers.Comparison:
        """Return one trial's channels beside a reference's: by default, the participant's usual trial."""
        params = {"against": against, "other": other, "against_trial": against_trial, "until": until}
        answer = self._api.get(f"{self.path}/trials/{trial}/comparison", model=model, **params)
        return cast(answers.Comparison, with_arrays(answer, "trial", "reference"))

    def prediction(self, context: str, **options: Unpack[PredictionOptions]) -> answers.Prediction:
        """Return the trial that the model expects from this participant in a context."""
        answer = self._in_context("prediction", context, options)
        return cast(answers.Prediction, with_arrays(answer, "channels"))

    def what_if(
        self,
        context: str,
        changes: Mapping[str, Mapping[str, float | str]],
        **options: Unpack[PredictionOptions],
    ) -> answers.Counterfactual:
        """Predict how the participant would perform in a context if some subskill scores changed.

        `changes` maps each subskill to `{"to": SCORE}`, `{"by": POINTS}` or `{"donor": PARTICIPANT}`. The
        last takes that subskill from another participant.
        """
        body = {"context": context, "changes": changes, "wait": WAIT, **options}
        answer = self._api.request("POST", f"{self.path}/counterfactuals", body, repeatable=True).json()
        return cast(answers.Counterfactual, with_arrays(answer, "current", "counterfactual"))

    def recommendations(self, context: str, **options: Unpack[PredictionOptions]) -> answers.Recommendations:
        """Return the subskills, ranked by what the participant would gain at the expert's level of each."""
        return cast(answers.Recommendations, self._in_context("recommendations", context, options))

    def _in_context(self, question: str, context: str, options: PredictionOptions) -> Any:
        condition = name_value_pairs(options.pop("conditions", None))
        options.setdefault("wait", WAIT)
        return self._api.get(f"{self.path}/{question}", context=context, condition=condition, **options)

    def history(
        self, *, model: int | None = None, last: int | None = None, wait: float = WAIT
    ) -> list[answers.HistoryPoint]:
        """Return the participant's skill after each of their trials.

        Every point uses the same model version, even if another becomes current during the call.
        """
        path = f"{self.path}/history"
        model = self._api.get(path, model=model, last=last, limit=1, wait=wait)["model"]
        return list(self._api.items(path, model=model, last=last))

    def change(
        self,
        before: Moment,
        after: Moment,
        *,
        model: int | None = None,
        last: int | None = None,
        wait: float = WAIT,
    ) -> answers.Change:
        """Return how each score changed between two dates, and whether the change exceeds noise."""
        params = {"before": before, "after": after, "model": model, "last": last, "wait": wait}
        return cast(answers.Change, self._api.get(f"{self.path}/change", **params))

    def erase(self) -> Json:
        """Permanently delete the participant and their data. The answer lists the models trained on them."""
        return cast(Json, self._api.request("DELETE", self.path).json())
