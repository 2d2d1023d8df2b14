import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from subskill_client import answers
from subskill_client.api import Api, Moment, Progress, encode, path_segment
from subskill_client.arrays import Embeddings, Json, LessonRows, Table, TrialEmbeddings
from subskill_client.participant import WAIT, Participant


@dataclass(frozen=True)
class Evaluation:
    result: Json
    files: dict[str, bytes]  # the table as Markdown and the plots as PNG, by file name


class Domain:
    """A spec and the cohort that it measures."""

    def __init__(self, api: Api, name: str) -> None:
        self._api, self.name, self.path = api, name, f"/v1/domains/{path_segment(name)}"

    def describe(self) -> Json:
        """The spec in full, `current_model`, and `needs`: what is missing before training can start."""
        return cast(Json, self._api.get(self.path))

    def participant(self, name: str) -> Participant:
        """Their first upload creates them."""
        return Participant(self._api, self.path, name)

    def participants(self, search: str | None = None) -> Iterator[Json]:
        """List everyone, or those whose id contains `search`."""
        return self._api.items(f"{self.path}/participants", search=search)

    def contexts(self) -> Iterator[Json]:
        return self._api.items(f"{self.path}/contexts")

    def context(self, name: str) -> Json:
        """With its course, axis, segments and outline."""
        return cast(Json, self._api.get(f"{self.path}/contexts/{path_segment(name)}"))

    def put_context(self, name: str, **fields: object) -> Json:
        """Make a context, or change its `course`, `segments`, `start_line` and so on. None clears a field."""
        return cast(
            Json,
            self._api.request("PUT", f"{self.path}/contexts/{path_segment(name)}", encode(fields)).json(),
        )

    def read_index(self, file: str | PathLike[str] | bytes) -> Json:
        """Parse a folder's index as `subskill import` does, and return its `items` and `notes`."""
        body = file if isinstance(file, bytes) else Path(file)
        return cast(Json, self._api.request("POST", f"{self.path}/index", body, repeatable=True).json())

    def cohort_table(
        self, *, since: Moment | None = None, model: int | None = None, wait: float = WAIT
    ) -> Table:
        """Everyone's percentile and scores, or only of those who changed `since` an earlier `as_of`."""
        return self._table("cohort", since=since, model=model, wait=wait)

    def trial_table(self, *, since: Moment | None = None) -> Table:
        """Every trial's metrics and conditions."""
        return self._table("trials", since=since)

    def _table(self, name: str, **params: object) -> Table:
        page = table = self._api.get(f"{self.path}/{name}", **params)
        while cursor := page.pop("next"):
            page = self._api.get(f"{self.path}/{name}", **params | {"cursor": cursor})
            table["items"] += page["items"]
        return cast(Table, table)

    def train(
        self,
        *,
        seed: int = 0,
        until: Moment | None = None,
        experts: Sequence[str] = (),
        novices: Sequence[str] = (),
        reanchor: bool = False,
        recipe: Literal["default", "paper"] = "default",
        augment: bool | None = None,
        progress: Progress | None = None,
    ) -> int:
        """Wait for a new model and return its version. Only the first becomes current by itself."""
        body = {"seed": seed, "until": until, "reanchor": reanchor, "recipe": recipe, "augment": augment}
        _, result = self._api.run(
            f"{self.path}/models", body | {"experts": experts, "novices": novices}, progress
        )
        return int(result["model"])

    def model(self, version: int | None = None) -> Json:
        """The settings, references and held-out report of a version, or of the current one."""
        return cast(Json, self._api.get(f"{self.path}/models/{'current' if version is None else version}"))

    def models(self) -> Iterator[Json]:
        return self._api.items(f"{self.path}/models")

    def make_current(self, version: int) -> None:
        self._api.request("PUT", f"{self.path}/models/current", {"model": version})

    def export_model(self, version: int | None = None) -> bytes:
        """One file that holds a model and its contexts' layouts, and names nobody."""
        version = version or self.model()["model"]
        return self._api.request("GET", f"{self.path}/models/{version}/export").content

    def import_model(self, file: str | PathLike[str] | bytes) -> int:
        """Returns the new version, which is current if it is the first."""
        body = file if isinstance(file, bytes) else Path(file)
        return int(self._api.request("POST", f"{self.path}/models/import", body).json()["model"])

    def evaluate(
        self,
        *,
        methods: Sequence[str] | None = None,
        folds: int | None = None,
        given: int | None = None,
        seed: int = 0,
        ratings: Mapping[str, float] | None = None,
        groups: Mapping[str, str] | None = None,
        progress: Progress | None = None,
    ) -> Evaluation:
        """Compare methods on held-out participants. A higher rating is better."""
        body = {"methods": methods, "folds": folds, "given": given, "seed": seed}
        path = f"{self.path}/evaluations"
        job, result = self._api.run(path, body | {"ratings": ratings, "groups": groups}, progress)
        files = {
            name: self._api.request("GET", f"{path}/{job}/{path_segment(name)}") for name in result["files"]
        }
        return Evaluation(result["evaluation"], {name: file.content for name, file in files.items()})

    def embeddings(
        self, model: int, *, last: int | None = None, until: Moment | None = None, wait: float = WAIT
    ) -> Embeddings:
        """One row a person. The version is required, since embeddings compare only within one."""
        return cast(Embeddings, self._columns("embeddings", model, last, until, wait))

    def trial_embeddings(
        self, model: int, *, last: int | None = None, until: Moment | None = None, wait: float = WAIT
    ) -> TrialEmbeddings:
        """One row a trial, from the `last` trials before it."""
        return cast(TrialEmbeddings, self._columns("embeddings/trials", model, last, until, wait))

    def lesson_rows(
        self, model: int | None = None, *, last: int | None = None, wait: float = WAIT
    ) -> LessonRows:
        """Return one row for each item of a lesson, with the embedding from before it and its outcome."""
        return cast(LessonRows, self._columns("lessons", model, last, None, wait))

    def effects(
        self,
        by: Literal["drill", "coach", "cause"] = "drill",
        *,
        context: str | None = None,
        until: Moment | None = None,
    ) -> answers.Effects:
        """Return what lessons have gained, beyond what would have happened anyway."""
        return cast(
            answers.Effects, self._api.get(f"{self.path}/effects", by=by, context=context, until=until)
        )

    def _columns(
        self, path: str, model: int | None, last: int | None, until: Moment | None, wait: float
    ) -> dict[str, Any]:
        params = {"model": model, "last": last, "until": until, "wait": wait, "format": "npz"}
        content = self._api.request("GET", f"{self.path}/{path}", params=params).content
        with np.load(io.BytesIO(content), allow_pickle=False) as columns:
            return {**columns, "model": int(columns["model"])}
