"""The client's transport: its types and errors, the conversion of values to and from JSON, and HTTP retries.

`Client`, `Domain` and `Participant` send every request through `Api`, which retries a request only when
repeating it cannot apply a change twice. The types here are those that the client adds to the service's JSON:
NumPy arrays, and tables held as columns. The types of the JSON answers are generated, in `answers.py`.
"""

import json
import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict
from urllib.parse import quote

import httpx
import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from subskill_client.answers import Job

Array = NDArray[np.float64]
Traces = dict[str, Array]  # by channel, with NaN for a missing sample
Json = dict[str, Any]
Conditions = Mapping[str, str | float]


class Table(TypedDict):
    """The rows of a table, and the time at which it was read."""

    as_of: str  # pass it as `since` to get what changes next
    items: list[Json]


class Embeddings(TypedDict):
    """A table of embeddings, held as one array for each column.

    `embedding` is a matrix with one row for each row of the table, and `dimensions` names its columns.
    """

    model: int
    dimensions: NDArray[np.str_]
    participant: NDArray[np.str_]
    trials: NDArray[np.int64]
    group: NDArray[np.str_]  # embeddings can be compared only within one group
    stale: NDArray[np.bool_]  # pending work could still change the row
    embedding: Array


class LessonRows(Embeddings):
    """A table of embeddings with one row for each item of a lesson.

    Missing text is "" and a missing number is NaN. `model` is 0 if the domain has no model.
    """

    lesson: NDArray[np.int64]
    context: NDArray[np.str_]
    given_at: NDArray[np.datetime64]  # UTC
    coach: NDArray[np.str_]
    segment: NDArray[np.str_]
    cause: NDArray[np.str_]
    drill: NDArray[np.str_]
    note: NDArray[np.str_]
    advice: NDArray[np.str_]
    gain: Array  # by the next outing
    gain_low: Array
    gain_high: Array
    changed: NDArray[np.bool_]
    seen_in_training: NDArray[np.bool_]


class TrialEmbeddings(Embeddings):
    """A table of embeddings with one row for each trial."""

    trial: NDArray[np.int64]
    context: NDArray[np.str_]
    recorded_at: NDArray[np.datetime64]  # UTC
    seen_in_training: NDArray[np.bool_]


class SubskillError(Exception):
    """The base class of this client's errors."""


class UsageError(SubskillError, ValueError):
    """An argument is invalid. No request was sent."""


class ApiError(SubskillError):
    """The server answered with an error status. `detail` gives the cause and how to correct it."""

    def __init__(self, status: int, detail: str, request_id: str | None) -> None:
        super().__init__(detail)
        self.status, self.detail, self.request_id = status, detail, request_id


class UnreachableError(SubskillError):
    """The server could not be reached or did not answer, even after any retries."""


class JobError(SubskillError):
    """A background job failed or was cancelled. `job` is its final state."""

    def __init__(self, job: "Job") -> None:
        cause = f"failed: {job['error']}" if job["state"] == "failed" else "was cancelled."
        super().__init__(f"Job {job['id']} {cause}")
        self.job = job


Moment = datetime | str
"""A point in time: a datetime with a time zone, or RFC 3339 text. The server refuses one with no offset."""


def path_segment(name: str) -> str:
    """Percent-encode an id for use in a URL path. Refuse an id that could point to a different path."""
    if not name or name.startswith(".") or "/" in name:
        raise UsageError(f"The id {name!r} is empty, starts with a dot or has a slash: choose another.")
    return quote(name, safe="")


def without_none(values: Mapping[str, Any]) -> Json:
    """Return `values` without the entries that are None, and with datetimes as ISO 8601 text."""
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in values.items()
        if value is not None
    }


@dataclass(frozen=True)
class Parts:
    """The files of one multipart request, keyed by the name of their part."""

    files: Mapping[str, Path]


def with_sidecar(file: Path) -> Path | Parts:
    """Return the body of an upload: the file itself, or a MoTeC .ld log together with its .ldx file.

    MoTeC keeps the log's lap markers in the .ldx file.
    """
    if file.suffix.lower() == ".ld":
        for sidecar in filter(Path.is_file, map(file.with_suffix, (".ldx", ".LDX"))):
            return Parts({"file": file, "sidecar": sidecar})
    return file


def name_value_pairs(values: Mapping[str, object] | None) -> list[str]:
    """Format a mapping as the values of a repeatable NAME=VALUE query parameter."""
    return [f"{name}={value}" for name, value in (values or {}).items()]


def encode(body: object) -> bytes:
    """Serialise a request body as JSON, converting NumPy arrays and scalars."""
    return json.dumps(body, separators=(",", ":"), default=_to_json_value).encode()


def _to_json_value(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


def with_nulls(values: ArrayLike) -> object:
    """Convert numbers to Python lists or floats, with None (JSON's null) for NaN and masked values."""
    numbers = np.ma.asarray(values, dtype=np.float64).filled(np.nan)
    return np.ma.masked_array(numbers, np.isnan(numbers)).tolist()


def with_arrays(answer: Json, *traces: str) -> Any:
    """Convert an answer's axis, and the channels under each key in `traces`, to NumPy arrays in place."""
    for name in traces:
        answer[name] = {channel: np.array(values, np.float64) for channel, values in answer[name].items()}
    if "axis" in answer:
        answer["axis"]["values"] = np.array(answer["axis"]["values"], np.float64)
    return answer


Progress = Callable[["Job"], object]

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CONNECT_SECONDS = 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 60
_POLL_SECONDS = 1
_PAGE_SIZE = 1000
_REQUEST_ID = "X-Request-ID"
_TOO_MANY_REQUESTS, _GATEWAY_TIMEOUT = 429, 504
_TRANSIENT_STATUSES = (_TOO_MANY_REQUESTS, 502, 503, _GATEWAY_TIMEOUT)
_ERRORS_BEFORE_SENDING = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)

_Outcome = httpx.Response | httpx.TransportError


class Api:
    """An authenticated HTTP connection to the service, with retries, pagination and waiting for jobs."""

    def __init__(self, url: str, key: str, *, timeout: float, retries: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise UsageError(f"The address {url!r} has no scheme: start it with http:// or https://.")
        try:
            host = httpx.URL(url).host
        except httpx.InvalidURL as error:
            raise UsageError(f"The address {url!r} cannot be read ({error}): correct it.") from None
        if not (key.isascii() and key.strip().isprintable()):
            raise UsageError("The key holds a character that no key has: copy it again.")
        self.url, self._retries = url.rstrip("/"), retries
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key.strip()}"},
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            # Loading the certificate authorities is slow, and plain HTTP does not need them.
            verify=url.startswith("https://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=host not in _LOOPBACK,  # a proxy cannot reach our loopback
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **params: object) -> Any:
        """Send a GET request with `params` as its query, and return the decoded JSON."""
        return self.request("GET", path, params=params).json()

    def items(self, path: str, **params: object) -> Iterator[Any]:
        """Yield every item of a paginated list, fetching pages as they are needed."""
        params = {"limit": _PAGE_SIZE} | params
        while True:
            page = self.get(path, **params)
            yield from page["items"]
            if page["next"] is None:
                return
            params["cursor"] = page["next"]

    def request(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | Path | Parts | None = None,
        *,
        params: Mapping[str, object] | None = None,
        repeatable: bool = False,
    ) -> httpx.Response:
        """Send a request to any endpoint and return the response. An error status raises `ApiError`.

        GET, PUT and requests marked `repeatable` are retried after any transient failure. Other requests are
        retried only if the server cannot have processed them.
        """
        repeatable = repeatable or method in ("GET", "PUT")
        request_id = uuid.uuid4().hex
        outcome = self._send(method, path, body, params, request_id)
        for attempt in range(self._retries):
            if not (_was_not_processed(outcome) or (repeatable and _is_transient(outcome))):
                break
            _pause(outcome, attempt)
            outcome = self._send(method, path, body, params, request_id)
        return self._checked(outcome)

    def start(self, path: str, body: Mapping[str, Any] | None = None) -> "Job":
        """Start a background job and return it, without ever starting it twice.

        If the response is lost, the job is looked up by its request id before the request is sent again.
        """
        request_id = uuid.uuid4().hex
        outcome = self._send("POST", path, body, None, request_id)
        for attempt in range(self._retries):
            if not _is_transient(outcome):
                break
            _pause(outcome, attempt)
            if not _was_not_processed(outcome):
                if found := self._find_job(request_id, path):
                    return found
                if _may_be_in_flight(outcome):
                    continue
            outcome = self._send("POST", path, body, None, request_id)
        job: Job = self._checked(outcome).json()
        return job

    def wait(self, job: int, *, timeout: float | None = None, progress: Progress | None = None) -> Json:
        """Wait for a job to end and return its result. Raise `JobError` if it fails or is cancelled.

        After `timeout` seconds this raises `TimeoutError`. The job keeps running, and can be waited for
        again.
        """
        started = time.monotonic()
        while True:
            state: Job = self.get(f"/v1/jobs/{job}", wait=_POLL_SECONDS)
            if progress:
                progress(state)
            if state["state"] == "succeeded":
                return state["result"] or {}
            if state["state"] in ("failed", "cancelled"):
                raise JobError(state)
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"Job {job} is still {state['state']} after {timeout:g} s.")

    def run(self, path: str, body: Mapping[str, Any], progress: Progress | None) -> tuple[int, Json]:
        """Start a job, wait for it, and return its id and result. Ctrl-C cancels the job."""
        job = self.start(path, body)["id"]
        try:
            return job, self.wait(job, progress=progress)
        except KeyboardInterrupt:
            with suppress(SubskillError):
                self.request("POST", f"/v1/jobs/{job}/cancel")
            raise

    def _find_job(self, request_id: str, path: str) -> "Job | None":
        """Return the job that the request with this id started in the domain of `path`, or None."""
        jobs: Iterator[Job] = self.items("/v1/jobs", domain=httpx.URL(path).path.split("/")[3])
        # Take the oldest, which is listed last: follow-up jobs inherit the request id.
        own = [job for job in jobs if job["request_id"] == request_id]
        return own[-1] if own else None

    def _send(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | Path | Parts | None,
        params: Mapping[str, object] | None,
        request_id: str,
    ) -> _Outcome:
        """Send a request once. Return the response, or the network error instead of raising it."""
        headers, query = {_REQUEST_ID: request_id}, without_none(params) if params else None
        with ExitStack() as opened:
            sent: dict[str, Any]
            if isinstance(body, Parts):
                sent = {"files": {n: (n, opened.enter_context(f.open("rb"))) for n, f in body.files.items()}}
            elif isinstance(body, Mapping):
                sent, headers["Content-Type"] = {"content": encode(without_none(body))}, "application/json"
            else:
                content = opened.enter_context(body.open("rb")) if isinstance(body, Path) else body
                sent, headers["Content-Type"] = {"content": content}, "application/octet-stream"
            try:
                return self._http.request(method, path, params=query, headers=headers, **sent)
            except httpx.TransportError as error:
                return error

    def _checked(self, outcome: _Outcome) -> httpx.Response:
        """Return a successful response. Otherwise raise `UnreachableError` or `ApiError`."""
        if isinstance(outcome, httpx.TransportError):
            cause = str(outcome) or type(outcome).__name__
            message = f"No answer from {self.url} ({cause}): check the address, and that the server is up."
            raise UnreachableError(message) from outcome
        if outcome.is_success:
            return outcome
        detail = f"{self.url} answered {outcome.status_code} {outcome.reason_phrase}: check the address."
        if outcome.headers.get("content-type") == "application/problem+json":
            detail = outcome.json()["detail"]
        raise ApiError(outcome.status_code, detail, outcome.headers.get(_REQUEST_ID))


def _is_transient(outcome: _Outcome) -> bool:
    """Return whether a retry might succeed: after a network error, or the status 429, 502, 503 or 504."""
    return isinstance(outcome, httpx.TransportError) or outcome.status_code in _TRANSIENT_STATUSES


def _was_not_processed(outcome: _Outcome) -> bool:
    """Return whether the server certainly did not act: no connection was made, or it answered 429."""
    if isinstance(outcome, httpx.Response):
        return outcome.status_code == _TOO_MANY_REQUESTS
    return isinstance(outcome, _ERRORS_BEFORE_SENDING)


def _may_be_in_flight(outcome: _Outcome) -> bool:
    """Return whether the request timed out, so that the server may still be working on it."""
    if isinstance(outcome, httpx.Response):
        return outcome.status_code == _GATEWAY_TIMEOUT
    return isinstance(outcome, httpx.TimeoutException)


def _pause(outcome: _Outcome, attempt: int) -> None:
    """Sleep before a retry: for the time in Retry-After, or else with exponential backoff."""
    asked = outcome.headers.get("Retry-After", "") if isinstance(outcome, httpx.Response) else ""
    time.sleep(
        min(int(asked) if asked.isdecimal() else _FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS)
    )
