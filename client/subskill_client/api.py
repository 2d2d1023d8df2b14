"""Requests, pages and jobs. A request is sent again only where a repeat cannot count twice."""

import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx

from subskill_client.answers import Job
from subskill_client.arrays import Json
from subskill_client.errors import ApiError, JobError, SubskillError, UnreachableError, UsageError
from subskill_client.wire import Parts, encode, given

Progress = Callable[[Job], object]

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CONNECT_SECONDS = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 60
_POLL_SECONDS = 1
_PAGE = 1000
_REQUEST_ID = "X-Request-ID"
_TOO_MANY, _GATEWAY_TIMEOUT = 429, 504
_PASSING = (_TOO_MANY, 502, 503, _GATEWAY_TIMEOUT)
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)

_Outcome = httpx.Response | httpx.TransportError


class Api:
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
            # Loading the authorities is slow, and plain HTTP needs none.
            verify=url.startswith("https://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=host not in _LOOPBACK,  # a proxy cannot reach our loopback
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **params: object) -> Any:
        return self.request("GET", path, params=params).json()

    def items(self, path: str, **params: object) -> Iterator[Any]:
        """Every item of a list, a page at a time."""
        params = {"limit": _PAGE} | params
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
        """Any endpoint. GET, PUT and what is called `repeatable` are retried after any passing fault, and
        the rest only if the server cannot have acted."""
        repeatable = repeatable or method in ("GET", "PUT")
        request_id = uuid.uuid4().hex
        outcome = self._send(method, path, body, params, request_id)
        for attempt in range(self._retries):
            if not (_is_untouched(outcome) or (repeatable and _is_passing(outcome))):
                break
            _pause(outcome, attempt)
            outcome = self._send(method, path, body, params, request_id)
        return self._checked(outcome)

    def start(self, path: str, body: Mapping[str, Any] | None = None) -> Job:
        """Start a job once. If the answer is lost, the job is looked for before it is asked for again."""
        request_id = uuid.uuid4().hex
        outcome = self._send("POST", path, body, None, request_id)
        for attempt in range(self._retries):
            if not _is_passing(outcome):
                break
            _pause(outcome, attempt)
            if not _is_untouched(outcome):
                if found := self._job_of(request_id, path):
                    return found
                if _may_be_in_flight(outcome):
                    continue
            outcome = self._send("POST", path, body, None, request_id)
        job: Job = self._checked(outcome).json()
        return job

    def wait(self, job: int, *, timeout: float | None = None, progress: Progress | None = None) -> Json:
        """The job's result. After a TimeoutError the job goes on, and can be waited for again."""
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
        """Start a job and wait for it. Returns its id and its result. Ctrl-C cancels it."""
        job = self.start(path, body)["id"]
        try:
            return job, self.wait(job, progress=progress)
        except KeyboardInterrupt:
            with suppress(SubskillError):
                self.request("POST", f"/v1/jobs/{job}/cancel")
            raise

    def _job_of(self, request_id: str, path: str) -> Job | None:
        jobs: Iterator[Job] = self.items("/v1/jobs", domain=httpx.URL(path).path.split("/")[3])
        # The oldest: the upkeep that follows a job carries the same request id.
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
        headers, query = {_REQUEST_ID: request_id}, given(params) if params else None
        with ExitStack() as opened:
            sent: dict[str, Any]
            if isinstance(body, Parts):
                sent = {"files": {n: (n, opened.enter_context(f.open("rb"))) for n, f in body.files.items()}}
            elif isinstance(body, Mapping):
                sent, headers["Content-Type"] = {"content": encode(given(body))}, "application/json"
            else:
                content = opened.enter_context(body.open("rb")) if isinstance(body, Path) else body
                sent, headers["Content-Type"] = {"content": content}, "application/octet-stream"
            try:
                return self._http.request(method, path, params=query, headers=headers, **sent)
            except httpx.TransportError as error:
                return error

    def _checked(self, outcome: _Outcome) -> httpx.Response:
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


def _is_passing(outcome: _Outcome) -> bool:
    return isinstance(outcome, httpx.TransportError) or outcome.status_code in _PASSING


def _is_untouched(outcome: _Outcome) -> bool:
    if isinstance(outcome, httpx.Response):
        return outcome.status_code == _TOO_MANY
    return isinstance(outcome, _UNSENT)


def _may_be_in_flight(outcome: _Outcome) -> bool:
    if isinstance(outcome, httpx.Response):
        return outcome.status_code == _GATEWAY_TIMEOUT
    return isinstance(outcome, httpx.TimeoutException)


def _pause(outcome: _Outcome, attempt: int) -> None:
    asked = outcome.headers.get("Retry-After", "") if isinstance(outcome, httpx.Response) else ""
    time.sleep(min(int(asked) if asked.isdecimal() else _FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE))
