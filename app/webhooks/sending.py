"""One attempt at a delivery."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import httpx

from app.events.schemas import Event
from app.storage.columns import now
from app.storage.database import Record
from app.webhooks.addresses import AddressGuard, PrivateAddressError
from app.webhooks.schemas import Attempt
from app.webhooks.signing import signed_headers

_LOOKUPS = ThreadPoolExecutor(32)  # of their own, since a name server that hangs keeps a thread
_HEADERS = {"content-type": "application/json", "user-agent": "Subskill"}
_trusted = cache(httpx.create_ssl_context)


def new_client() -> httpx.AsyncClient:
    """For one webhook: connections are pooled by address, but a certificate is good only for its name. A
    proxy would choose the address itself, so none is used."""
    return httpx.AsyncClient(verify=_trusted(), trust_env=False, follow_redirects=False, timeout=None)


async def attempt(
    client: httpx.AsyncClient, guard: AddressGuard, delivery: Record, seconds: float
) -> Attempt:
    started, status, error = now(), None, None
    try:
        async with asyncio.timeout(seconds):
            status = await _post(client, guard, delivery, seconds)
    except TimeoutError:
        error = f"The receiver did not answer within {seconds:g} s."
    except PrivateAddressError as refusal:
        error = str(refusal)
    except (httpx.HTTPError, OSError, UnicodeError) as fault:
        error = f"The receiver cannot be reached ({_cause(fault)})."
    if status and httpx.codes.is_redirect(status):
        error = "The receiver redirects, which is not followed: make a webhook for the final address."
    elif status and not httpx.codes.is_success(status):
        error = f"The receiver answered {status}."
    return Attempt(at=started, status=status, error=error)


def _cause(fault: Exception) -> str:
    """A protocol error would quote what the receiver sent."""
    return str(fault) if isinstance(fault, httpx.ConnectError | OSError) else type(fault).__name__


async def _post(client: httpx.AsyncClient, guard: AddressGuard, delivery: Record, seconds: float) -> int:
    url, event = httpx.URL(delivery.url), Event.of(delivery)
    body = event.model_dump_json().encode()
    message = f"evt_{event.id}_{event.created_at:%Y%m%d%H%M%S%f}"  # ids alone repeat after a restore
    headers = _HEADERS | {"host": url.netloc.decode()} | signed_headers(delivery.secret, message, body)
    *others, last = await asyncio.get_running_loop().run_in_executor(_LOOKUPS, guard.addresses, url)

    async def post(address: str, connect: float | None) -> int:
        async with client.stream(
            "POST",
            url.copy_with(host=address),
            content=body,
            headers=headers,
            timeout=httpx.Timeout(None, connect=connect),
            extensions={"sni_hostname": url.raw_host.decode()},
        ) as response:
            return response.status_code  # its body, of any size, is never read

    for address in others:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return await post(address, seconds / (len(others) + 1))
    return await post(last, None)
