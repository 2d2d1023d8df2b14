from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from subskill_client import answers
from subskill_client.api import Api
from subskill_client.arrays import Conditions, Json, Traces
from subskill_client.wire import Moment, encode, pairs, segment, with_arrays, with_nulls, with_sidecar

_CREATED = 201
WAIT = 30.0  # seconds


class Basis(TypedDict, total=False):
    """What an answer rests on. By default the current model and the domain's window of recent trials."""

    model: int | None
    last: int | None
    until: Moment | None


class Setting(Basis, total=False):
    """And the conditions to answer for: by default, those of the person's latest trial."""

    conditions: Conditions | None
    wait: float  # seconds to wait for pending work that could change the answer


class Participant:
    def __init__(self, api: Api, domain_path: str, name: str) -> None:
        self._api, self.name, self.path = api, name, f"{domain_path}/participants/{segment(name)}"

    def describe(self) -> Json:
        """Trials by context, and a summary of skill."""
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
        """A file as its logger saved it, by path or content. `columns` and `units` go by channel.

        `rate` is the samples a second of a file that has no time column, or a wrong one.
        A MoTeC `.ld` that is given by path is sent with the `.ldx` beside it.
        """
        params = {
            "context": context,
            "recorded_at": recorded_at,
            "column": pairs(columns),
            "unit": pairs(units),
            "rate": rate,
            "condition": pairs(conditions),
            "metric": pairs(metrics),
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
        """One trial from equally long arrays, `time` among them. NaN marks a missing value."""
        body = {
            "channels": {name: with_nulls(values) for name, values in channels.items()},
            "units": units or {},
            "metrics": {name: with_nulls(value) for name, value in (metrics or {}).items()},
        }
        return self.upload(encode(body), context, recorded_at=recorded_at, conditions=conditions)

    def add_drills(self, values: Mapping[str, float], *, measured_at: Moment | None = None) -> Json:
        """Results of drills and tests."""
        # Dated here and not by the server, which counts the same values at the same moment once.
        body = {"values": values, "measured_at": measured_at or datetime.now(UTC)}
        response = self._api.request("POST", f"{self.path}/metrics", body, repeatable=True)
        return cast(Json, response.json())

    def trials(
        self, context: str | None = None, status: Literal["counted", "skipped", "all"] = "counted"
    ) -> Iterator[answers.Trial]:
        """Oldest first."""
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
        """Attach ratings, outcomes or conditions (None removes one), or exclude, restore or re-date it."""
        body = {
            "metrics": metrics,
            "conditions": conditions,
            "excluded": excluded,
            "recorded_at": recorded_at,
        }
        answer = self._api.request("PATCH", f"{self.path}/trials/{trial}", body, repeatable=True)
        return cast(answers.Trial, answer.json())

    def uploads(self) -> Iterator[Json]:
        """The files that are kept, in order of arrival."""
        return self._api.items(f"{self.path}/uploads")

    def update_upload(self, upload: int, *, conditions: Mapping[str, str | float | None]) -> Json:
        """Set conditions for all the trials of a file."""
        path, body = f"{self.path}/uploads/{upload}", {"conditions": conditions}
        return cast(Json, self._api.request("PATCH", path, body, repeatable=True).json())

    def samples(self, trial: int) -> Traces:
        """A trial at its own sample rate, in the domain's units."""
        answer = with_arrays(self._api.get(f"{self.path}/trials/{trial}"), "samples")
        return cast(Traces, answer["samples"])

    def skill(
        self, context: str | None = None, *, wait: float = WAIT, **basis: Unpack[Basis]
    ) -> answers.Skill:
        """Waits up to `wait` seconds for the fit that follows an upload, and is `stale` if none came."""
        answer = self._api.get(f"{self.path}/skill", context=context, wait=wait, **basis)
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
        """Return the review of their latest outing there. It needs no model and no cohort.

        `conditions` chooses which of the outing's trials are reviewed. The answer is `stale` if work that
        could change it is still pending after `wait` seconds.
        """
        params = {"until": until, "against": against, "other": other, "condition": pairs(conditions)}
        answer = self._api.get(f"{self.path}/debrief", context=context, model=model, wait=wait, **params)
        return cast(answers.Debrief, answer)

    def brief(self, context: str, *, wait: float = WAIT) -> answers.Brief:
        """Return one steady cue, its cautions and their skill, short enough for a prompt or a voice."""
        return cast(answers.Brief, self._api.get(f"{self.path}/brief", context=context, wait=wait))

    def add_lesson(
        self,
        context: str,
        items: Sequence[Mapping[str, str | None]] | None = None,
        *,
        coach: str | None = None,
        given_at: Moment | None = None,
    ) -> answers.Lesson:
        """Record what they were taught, which is by default the debrief's focus.

        Each item has a `segment`, and may have a `cause`, a `drill` and a `note`.
        """
        # Dated here and not by the server, which counts the same lesson at the same moment once.
        body = {"context": context, "items": items, "coach": coach, "given_at": given_at or datetime.now(UTC)}
        return cast(
            answers.Lesson, self._api.request("POST", f"{self.path}/lessons", body, repeatable=True).json()
        )

    def lessons(self, context: str | None = None) -> Iterator[answers.Lesson]:
        """Yield their lessons, oldest first, each item with its outcome at the next outing."""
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
        """Return one of their trials beside a reference: by default, their usual trial."""
        params = {"against": against, "other": other, "against_trial": against_trial, "until": until}
        answer = self._api.get(f"{self.path}/trials/{trial}/comparison", model=model, **params)
        return cast(answers.Comparison, with_arrays(answer, "trial", "reference"))

    def prediction(self, context: str, **setting: Unpack[Setting]) -> answers.Prediction:
        answer = self._in_context("prediction", context, setting)
        return cast(answers.Prediction, with_arrays(answer, "channels"))

    def what_if(
        self, context: str, changes: Mapping[str, Mapping[str, float | str]], **setting: Unpack[Setting]
    ) -> answers.Counterfactual:
        """Each subskill's change is `{"to": SCORE}`, `{"by": POINTS}` or `{"donor": PARTICIPANT}`."""
        body = {"context": context, "changes": changes, "wait": WAIT, **setting}
        answer = self._api.request("POST", f"{self.path}/counterfactuals", body, repeatable=True).json()
        return cast(answers.Counterfactual, with_arrays(answer, "current", "counterfactual"))

    def recommendations(self, context: str, **setting: Unpack[Setting]) -> answers.Recommendations:
        return cast(answers.Recommendations, self._in_context("recommendations", context, setting))

    def _in_context(self, question: str, context: str, setting: Setting) -> Any:
        condition = pairs(setting.pop("conditions", None))
        setting.setdefault("wait", WAIT)
        return self._api.get(f"{self.path}/{question}", context=context, condition=condition, **setting)

    def history(
        self, *, model: int | None = None, last: int | None = None, wait: float = WAIT
    ) -> list[answers.HistoryPoint]:
        """Skill after each trial, all under one model, even if another becomes current meanwhile."""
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
        """How each score changed between two dates, and whether that exceeds noise."""
        params = {"before": before, "after": after, "model": model, "last": last, "wait": wait}
        return cast(answers.Change, self._api.get(f"{self.path}/change", **params))

    def erase(self) -> Json:
        """The answer names the models that learned from the person."""
        return cast(Json, self._api.request("DELETE", self.path).json())
