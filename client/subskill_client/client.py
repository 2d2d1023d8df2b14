"""`Client`, the entry point, and `Domain`, which manages one cohort's contexts, models and tables.

`Client` also manages keys, events and webhooks. Requests about one person are in `participant.py`.
"""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np

from subskill_client import answers
from subskill_client.answers import Caller, Delivery, Event, Key, NewKey, NewWebhook, Webhook
from subskill_client.api import (
    Api,
    Embeddings,
    Json,
    LessonRows,
    Moment,
    Progress,
    SubskillError,
    Table,
    TrialEmbeddings,
    UsageError,
    encode,
    path_segment,
)
from subskill_client.participant import WAIT, Participant

DEFAULT_URL = "http://127.0.0.1:8000"
_TIMEOUT_SECONDS = 660  # the server may take ten minutes over a large file
_FOLLOW_SECONDS = 25  # shorter than the 30 s timeout of many proxies
_KEYS, _WEBHOOKS = "/v1/keys", "/v1/webhooks"


@dataclass(frozen=True)
class Evaluation:
    """The result of `Domain.evaluate`: its figures, and the files that present them."""

    result: Json
    files: dict[str, bytes]  # the table as Markdown and the plots as PNG, by file name


class Domain:
    """One domain: a sport's spec and the participants that it measures. Get one from `Client.domain`."""

    def __init__(self, api: Api, name: str) -> None:
        self._api, self.name, self.path = api, name, f"/v1/domains/{path_segment(name)}"

    def describe(self) -> Json:
        """Return the domain's spec and state. Its `needs` lists what is missing before training can start."""
        return cast(Json, self._api.get(self.path))

    def participant(self, name: str) -> Participant:
        """Return a handle on a participant, without any request. Their first upload creates them."""
        return Participant(self._api, self.path, name)

    def participants(self, search: str | None = None) -> Iterator[Json]:
        """Yield every participant, or only those whose id contains `search`."""
        return self._api.items(f"{self.path}/participants", search=search)

    def contexts(self) -> Iterator[Json]:
        return self._api.items(f"{self.path}/contexts")

    def context(self, name: str) -> Json:
        """Return one context, with its course, axis, segments and outline."""
        return cast(Json, self._api.get(f"{self.path}/contexts/{path_segment(name)}"))

    def put_context(self, name: str, **fields: object) -> Json:
        """Create a context, or change fields such as `course` or `segments`. None clears a field."""
        return cast(
            Json,
            self._api.request("PUT", f"{self.path}/contexts/{path_segment(name)}", encode(fields)).json(),
        )

    def read_index(self, file: str | PathLike[str] | bytes) -> Json:
        """Have the server parse an index sheet, which lists files to upload. Return `items` and `notes`."""
        body = file if isinstance(file, bytes) else Path(file)
        return cast(Json, self._api.request("POST", f"{self.path}/index", body, repeatable=True).json())

    def cohort_table(
        self, *, since: Moment | None = None, model: int | None = None, wait: float = WAIT
    ) -> Table:
        """Return every participant's percentile and scores.

        To get only the rows that have changed, pass an earlier table's `as_of` as `since`.
        """
        return self._table("cohort", since=since, model=model, wait=wait)

    def trial_table(self, *, since: Moment | None = None) -> Table:
        """Return every trial's metrics and conditions, or only those changed `since` an earlier `as_of`."""
        return self._table("trials", since=since)

    def _table(self, name: str, **params: object) -> Table:
        """Fetch every page of a table, and join their rows."""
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
        """Train a model, wait for it, and return its version number.

        Only a domain's first model becomes current automatically. For a later one, call `make_current`.
        """
        body = {"seed": seed, "until": until, "reanchor": reanchor, "recipe": recipe, "augment": augment}
        _, result = self._api.run(
            f"{self.path}/models", body | {"experts": experts, "novices": novices}, progress
        )
        return int(result["model"])

    def model(self, version: int | None = None) -> Json:
        """Return the settings, references and held-out report of a version: by default, the current one."""
        return cast(Json, self._api.get(f"{self.path}/models/{'current' if version is None else version}"))

    def models(self) -> Iterator[Json]:
        return self._api.items(f"{self.path}/models")

    def make_current(self, version: int) -> None:
        """Make a model version the domain's current one, which requests use unless they name another."""
        self._api.request("PUT", f"{self.path}/models/current", {"model": version})

    def export_model(self, version: int | None = None) -> bytes:
        """Return a model version as a file that another server can import. The file names no participant."""
        version = version or self.model()["model"]
        return self._api.request("GET", f"{self.path}/models/{version}/export").content

    def import_model(self, file: str | PathLike[str] | bytes) -> int:
        """Import an exported model and return its version here. A domain's first model becomes current."""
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
        """Compare the model with other methods on held-out participants, and wait for the result.

        `ratings` and `groups` are keyed by participant, and a higher rating is better.
        """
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
        """Return one embedding for each participant.

        The `model` version is required, because embeddings from different versions cannot be compared.
        """
        return cast(Embeddings, self._columns("embeddings", model, last, until, wait))

    def trial_embeddings(
        self, model: int, *, last: int | None = None, until: Moment | None = None, wait: float = WAIT
    ) -> TrialEmbeddings:
        """Return one embedding for each trial, fitted from the participant's `last` trials before it."""
        return cast(TrialEmbeddings, self._columns("embeddings/trials", model, last, until, wait))

    def lesson_rows(
        self, model: int | None = None, *, last: int | None = None, wait: float = WAIT
    ) -> LessonRows:
        """Return a row for each lesson item, with the participant's earlier embedding and the outcome."""
        return cast(LessonRows, self._columns("lessons", model, last, None, wait))

    def effects(
        self,
        by: Literal["drill", "coach", "cause"] = "drill",
        *,
        context: str | None = None,
        until: Moment | None = None,
    ) -> answers.Effects:
        """Return the gain due to lessons, by drill, coach or cause, beyond what was expected without them."""
        return cast(
            answers.Effects, self._api.get(f"{self.path}/effects", by=by, context=context, until=until)
        )

    def _columns(
        self, path: str, model: int | None, last: int | None, until: Moment | None, wait: float
    ) -> dict[str, Any]:
        """Fetch a table in NumPy's npz format, and return its arrays by column name."""
        params = {"model": model, "last": last, "until": until, "wait": wait, "format": "npz"}
        content = self._api.request("GET", f"{self.path}/{path}", params=params).content
        with np.load(io.BytesIO(content), allow_pickle=False) as columns:
            return {**columns, "model": int(columns["model"])}


class Client(Api):
    """A connection to a Subskill server, which threads can share.

    `url` and `key` default to the environment variables SUBSKILL_URL and SUBSKILL_API_KEY.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = _TIMEOUT_SECONDS,
        retries: int = 5,
    ) -> None:
        url = url or os.environ.get("SUBSKILL_URL") or DEFAULT_URL
        key = key or os.environ.get("SUBSKILL_API_KEY")
        if not key:
            raise UsageError(
                "There is no key: set SUBSKILL_API_KEY. `subskill keys admin` prints the server's."
            )
        super().__init__(url, key, timeout=timeout, retries=retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def domain(self, name: str) -> Domain:
        """Return a handle on a domain. This sends no request."""
        return Domain(self, name)

    def put_domain(self, name: str, spec: Mapping[str, Any]) -> Domain:
        """Create a domain, or replace its spec.

        The spec `{"preset": "racing"}` creates a separate cohort of that built-in sport.
        """
        domain = self.domain(name)
        self.request("PUT", domain.path, spec)
        return domain

    def create_key(
        self,
        name: str,
        scope: Literal["read", "write", "admin"] = "read",
        *,
        domains: Sequence[str] | None = None,
        participants: Sequence[str] | None = None,
        expires_at: Moment | None = None,
    ) -> NewKey:
        """Create an API key. The answer's `key` is its secret, which cannot be fetched again.

        A key that is limited to `participants`, in one domain, can see nobody else's data.
        """
        limits = {"domains": domains, "participants": participants, "expires_at": expires_at}
        return cast(NewKey, self.request("POST", _KEYS, {"name": name, "scope": scope, **limits}).json())

    def current_key(self) -> Caller:
        """Return the scope and limits of the key that this client uses."""
        return cast(Caller, self.get(f"{_KEYS}/current"))

    def keys(self) -> Iterator[Key]:
        return self.items(_KEYS)

    def revoke_key(self, key: int) -> None:
        self.request("DELETE", f"{_KEYS}/{key}", repeatable=True)

    def events(
        self,
        after: int | None = None,
        *,
        domain: str | None = None,
        participant: str | None = None,
        types: Sequence[str] | None = None,
        follow: bool = False,
    ) -> Iterator[Event]:
        """Yield the events that came after the event id `after`, oldest first.

        With `follow`, the iterator never ends: it waits for new events.
        """
        filters = {"domain": domain, "participant": participant, "type": types}
        cursor, wait = after, _FOLLOW_SECONDS if follow else 0
        while True:
            page = self.get("/v1/events", cursor=cursor, limit=1000, wait=wait, **filters)
            if page["missed"]:
                raise SubskillError(
                    f"Events after {cursor} were pruned, or lost in a restore: read what you need afresh, "
                    "and go on from the start of the list."
                )
            yield from page["items"]
            if not (follow or page["next"]):
                return
            cursor = page["resume"]

    def create_webhook(
        self, url: str, *, types: Sequence[str] | None = None, domains: Sequence[str] | None = None
    ) -> NewWebhook:
        """Create a webhook. The answer's `secret` verifies its deliveries, and cannot be fetched again."""
        body = {"url": url, "types": types, "domains": domains}
        return cast(NewWebhook, self.request("POST", _WEBHOOKS, body).json())

    def webhooks(self) -> Iterator[Webhook]:
        return self.items(_WEBHOOKS)

    def deliveries(
        self, webhook: int, state: Literal["pending", "delivered", "failed"] | None = None
    ) -> Iterator[Delivery]:
        """Yield a webhook's deliveries, newest first, each with its attempts."""
        return self.items(f"{_WEBHOOKS}/{webhook}/deliveries", state=state)

    def enable_webhook(self, webhook: int, enabled: bool = True) -> Webhook:
        """Enable or disable a webhook. The server also disables one whose receiver answers 410."""
        body = {"enabled": enabled}
        return cast(Webhook, self.request("PATCH", f"{_WEBHOOKS}/{webhook}", body, repeatable=True).json())

    def rotate_webhook_secret(self, webhook: int, *, overlap_hours: float | None = None) -> NewWebhook:
        """Replace a webhook's signing secret.

        For `overlap_hours` (24 by default), deliveries are signed with both the old secret and the new one.
        """
        body = {"overlap_hours": overlap_hours}
        return cast(NewWebhook, self.request("POST", f"{_WEBHOOKS}/{webhook}/secret", body).json())

    def resend_deliveries(self, webhook: int, deliveries: Sequence[int] | None = None) -> int:
        """Queue failed deliveries again, by default all of them, and return their number."""
        body = {"deliveries": deliveries}
        return int(self.request("POST", f"{_WEBHOOKS}/{webhook}/resend", body).json()["resent"])

    def delete_webhook(self, webhook: int) -> None:
        self.request("DELETE", f"{_WEBHOOKS}/{webhook}")
