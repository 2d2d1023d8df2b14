"""The limits on a request, and the checks that refuse early. Those on a file are in sports/formats."""

import time
from collections.abc import AsyncGenerator

import orjson
from fastapi import Request

from app.errors import ProblemError, TooManyError
from sports.errors import TooLargeError

MAX_HEAD_BYTES = 2**16
MAX_JSON_BYTES = 2**20
MAX_INDEX_BYTES = 2**21
MAX_NESTING = 16
MAX_PAGE = 1000
MAX_WAIT_SECONDS = 60


async def body_chunks(request: Request, limit: int) -> AsyncGenerator[bytes]:
    refusal = TooLargeError(f"The body is over the limit of {limit // 2**20} MiB: send less at a time.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise refusal
        yield chunk


def parse_json(body: bytes) -> object:
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise ProblemError(f"The body is not JSON ({error}): send UTF-8 JSON with finite numbers.") from None
    level = [document]
    for _ in range(MAX_NESTING + 1):
        containers = (node.values() if isinstance(node, dict) else node for node in level)
        level = [
            child for node in containers if not isinstance(node, str | int | float | None) for child in node
        ]
    if level:
        raise ProblemError(f"The body nests deeper than {MAX_NESTING} levels: flatten it.")
    return document


class RateLimit:
    """A token bucket for each key, which holds one second's worth."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._buckets: dict[int | None, tuple[float, float]] = {}

    def take(self, key: int | None) -> None:
        moment, full = time.monotonic(), max(self._rate, 1)
        tokens, last = self._buckets.get(key, (full, moment))
        tokens = min(full, tokens + (moment - last) * self._rate)
        if tokens < 1:
            seconds = int((1 - tokens) / self._rate) + 1
            raise TooManyError(
                f"This key is over its limit of {self._rate:g} requests a second: try again in {seconds} s.",
                {"Retry-After": str(seconds)},
            )
        self._buckets[key] = (tokens - 1, moment)
