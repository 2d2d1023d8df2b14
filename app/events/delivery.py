"""Sends the webhook deliveries that are due, from the API's event loop.

`service` queues a delivery for each event and webhook, and records each attempt. No worker takes part, so a
slow receiver cannot delay a job. Each webhook has its own asyncio task, so a slow receiver cannot delay other
webhooks either. A webhook may reach only public addresses and those that the operator lists, so that
an admin key gives no access to the server's own network.
"""

import asyncio
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx
import standardwebhooks
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from app.errors import ProblemError
from app.events import service
from app.events.schemas import Attempt, Event
from app.settings import Settings
from app.storage.database import Database, Record
from app.storage.tables import now, webhooks

_UNICAST, _NAT64 = ip_network("2000::/3"), ip_network("64:ff9b::/96")
# Some of these are global to some versions of Python: protocol assignments, Azure's host, Teredo and 6to4.
_NOT_PUBLIC = [ip_network(text) for text in ("192.0.0.0/24", "168.63.129.16", "2001::/23", "2002::/16")]


class PrivateAddressError(ProblemError):
    def __init__(self, host: str) -> None:
        super().__init__(
            f"{host} is not a public address: use one that is, or list it in SUBSKILL_WEBHOOK_PRIVATE_HOSTS."
        )


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    is_unicast = address in _UNICAST if address.version == 6 else not address.is_multicast
    return is_unicast and address.is_global and not any(address in network for network in _NOT_PUBLIC)


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class AddressGuard:
    """Stops webhooks from reaching private network addresses, except those that the operator lists."""

    def __init__(self, private_hosts: str) -> None:
        self._names = {_plain(entry) for entry in private_hosts.split(",")} - {""}
        self._networks = []
        for entry in self._names:
            with suppress(ValueError):
                self._networks.append(ip_network(entry, strict=False))

    def addresses(self, url: httpx.URL) -> list[str]:
        """Resolve a webhook's host, and return its IP addresses after checking that each is allowed.

        The caller must connect to these addresses, because a second DNS lookup could give others.
        """
        found = list(dict.fromkeys(resolve(url.raw_host.decode())))
        self._check(url.host, found)
        return found

    def check_literal(self, url: str) -> None:
        """Refuse a URL whose host is a private IP address. Host names are checked at each delivery."""
        host = httpx.URL(url).host
        with suppress(ValueError):  # it is a name
            self._check(host, [host])

    def _check(self, host: str, found: list[str]) -> None:
        for address in map(ip_address, found):
            is_listed = _plain(host) in self._names or any(address in network for network in self._networks)
            if not (is_listed or is_public(address)):
                raise PrivateAddressError(host)


def _plain(host: str) -> str:
    return host.strip(" []").rstrip(".").lower()


_LOOKUPS = ThreadPoolExecutor(32)  # a separate pool, because a DNS lookup that hangs keeps its thread
_HEADERS = {"content-type": "application/json", "user-agent": "Subskill"}
_trusted = cache(httpx.create_ssl_context)


def new_client() -> httpx.AsyncClient:
    """Make the HTTP client of one webhook.

    Webhooks share no client, because connections are pooled by address but a certificate is valid only for
    its name. No proxy is used, because it would choose the address itself.
    """
    return httpx.AsyncClient(verify=_trusted(), trust_env=False, follow_redirects=False, timeout=None)


async def attempt(
    client: httpx.AsyncClient, guard: AddressGuard, delivery: Record, seconds: float
) -> Attempt:
    started, status, error, retry_after = now(), None, None, None
    try:
        async with asyncio.timeout(seconds):
            response = await _post(client, guard, delivery, seconds)
        status = response.status_code
        retry_after = None if response.is_success else _retry_after(response.headers.get("retry-after", ""))
    except TimeoutError:
        error = f"The receiver did not answer within {seconds:g} s."
    except PrivateAddressError as refusal:
        error = str(refusal)
    except (httpx.HTTPError, OSError, UnicodeError) as fault:
        error = f"The receiver cannot be reached ({_cause(fault)})."
    if status and httpx.codes.is_redirect(status):
        error = "The receiver redirects, which is not followed: make a webhook for the final address."
    elif status == httpx.codes.GONE:
        error = "The receiver answered 410, so the webhook was disabled."
    elif status and not httpx.codes.is_success(status):
        error = f"The receiver answered {status}."
    return Attempt(at=started, status=status, error=error, retry_after=retry_after)


def _retry_after(header: str) -> float | None:
    """Return the seconds that a Retry-After header asks for. It holds either a number or a date."""
    try:
        if header.isdecimal():
            return float(header[:12])
        moment = parsedate_to_datetime(header)
        return max((moment.replace(tzinfo=moment.tzinfo or UTC) - now()).total_seconds(), 0)
    except (ValueError, OverflowError):
        return None


def _signed_headers(secrets: list[str], message_id: str, body: str) -> dict[str, str]:
    """Return the Standard Webhooks headers for one delivery attempt, with a signature for each secret."""
    moment = now()
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(moment.timestamp())),
        "webhook-signature": " ".join(
            standardwebhooks.Webhook(secret).sign(message_id, moment, body) for secret in secrets
        ),
    }


def _cause(fault: Exception) -> str:
    """Describe a network error for the delivery log, without quoting anything that the receiver sent."""
    return str(fault) if isinstance(fault, httpx.ConnectError | OSError) else type(fault).__name__


async def _post(
    client: httpx.AsyncClient, guard: AddressGuard, delivery: Record, seconds: float
) -> httpx.Response:
    url, event = httpx.URL(delivery.url), Event.of(delivery)
    body = event.model_dump_json()
    message = f"evt_{event.id}_{event.created_at:%Y%m%d%H%M%S%f}"  # ids alone repeat after a restore
    headers = (
        _HEADERS
        | {"host": url.netloc.decode()}
        | _signed_headers(service.signing_secrets(delivery), message, body)
    )
    *others, last = await asyncio.get_running_loop().run_in_executor(_LOOKUPS, guard.addresses, url)

    async def post(address: str, connect: float | None) -> httpx.Response:
        async with client.stream(
            "POST",
            url.copy_with(host=address),
            content=body,
            headers=headers,
            timeout=httpx.Timeout(None, connect=connect),
            extensions={"sni_hostname": url.raw_host.decode()},
        ) as response:
            return response  # its body, of any size, is never read

    for address in others:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return await post(address, seconds / (len(others) + 1))
    return await post(last, None)


log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_REST_SECONDS = 1  # the pause after a batch that all failed, so a dead receiver costs little
_SPARE_SECONDS = 10  # time to record an attempt, before another process may assume it lost
_ANY_WORK = select(func.count()).select_from(webhooks).where(service.ANY_UNNUMBERED | service.HAS_DUE)


class WebhookSender:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._seconds = database, settings.webhook_seconds
        self._guard = AddressGuard(settings.webhook_private_hosts)
        self._busy: set[int] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(SQLAlchemyError):  # the sweeper reports a database that is away
                    if (work := await self._database.first(_ANY_WORK)) and work[0]:
                        for webhook in await asyncio.to_thread(self._waiting) - self._busy:
                            self._busy.add(webhook)
                            tasks.create_task(self._serve(webhook))
                await asyncio.sleep(_LOOK_SECONDS)

    def _waiting(self) -> set[int]:
        with self._database.writing() as connection:
            service.number_events(connection)
            return set(connection.scalars(select(webhooks.c.id).where(service.HAS_DUE)))

    async def _serve(self, webhook: int) -> None:
        database, lease = self._database, self._seconds + _SPARE_SECONDS
        try:
            async with new_client() as client:
                while due := await asyncio.to_thread(service.claim_deliveries, database, webhook, lease):
                    made = await asyncio.gather(
                        *(attempt(client, self._guard, row, self._seconds) for row in due)
                    )
                    await asyncio.to_thread(service.record_attempts, database, webhook, due, made)
                    if all(each.error for each in made):
                        await asyncio.sleep(_REST_SECONDS)
        except Exception:  # the claimed deliveries are retried when their lease expires
            log.exception("delivery failed", extra={"fields": {"webhook": webhook}})
        finally:
            self._busy.discard(webhook)
