import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self, cast

from subskill_client.answers import Caller, Delivery, Event, Key, NewKey, NewWebhook, Webhook
from subskill_client.api import Api
from subskill_client.domain import Domain
from subskill_client.errors import SubskillError, UsageError
from subskill_client.wire import Moment

DEFAULT_URL = "http://127.0.0.1:8000"
_TIMEOUT_SECONDS = 660  # the server may take ten minutes over a large file
_FOLLOW_SECONDS = 25  # inside the half minute after which proxies give up
_KEYS, _WEBHOOKS = "/v1/keys", "/v1/webhooks"


class Client(Api):
    """`url` and `key` default to SUBSKILL_URL and SUBSKILL_API_KEY. Threads can share one client."""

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
        return Domain(self, name)

    def put_domain(self, name: str, spec: Mapping[str, Any]) -> Domain:
        """Make a domain, or replace its spec. `{"preset": "racing"}` is a separate cohort of that sport."""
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
        """With `participants` and one domain, it sees nobody else. Its secret, `key`, is given this once."""
        limits = {"domains": domains, "participants": participants, "expires_at": expires_at}
        return cast(NewKey, self.request("POST", _KEYS, {"name": name, "scope": scope, **limits}).json())

    def current_key(self) -> Caller:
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
        """Oldest first, after the event with that id. With `follow` it never ends, and waits for more."""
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
        """Its `secret`, which verifies deliveries, is given this once."""
        body = {"url": url, "types": types, "domains": domains}
        return cast(NewWebhook, self.request("POST", _WEBHOOKS, body).json())

    def webhooks(self) -> Iterator[Webhook]:
        return self.items(_WEBHOOKS)

    def deliveries(
        self, webhook: int, state: Literal["pending", "delivered", "failed"] | None = None
    ) -> Iterator[Delivery]:
        """Newest first, each with its attempts."""
        return self.items(f"{_WEBHOOKS}/{webhook}/deliveries", state=state)

    def enable_webhook(self, webhook: int, enabled: bool = True) -> Webhook:
        """Enable or disable a webhook. A receiver that answers 410 disables its own."""
        body = {"enabled": enabled}
        return cast(Webhook, self.request("PATCH", f"{_WEBHOOKS}/{webhook}", body, repeatable=True).json())

    def rotate_webhook_secret(self, webhook: int, *, overlap_hours: float | None = None) -> NewWebhook:
        """Replace the secret. The old one also signs during the overlap, which is 24 hours by default."""
        body = {"overlap_hours": overlap_hours}
        return cast(NewWebhook, self.request("POST", f"{_WEBHOOKS}/{webhook}/secret", body).json())

    def resend_deliveries(self, webhook: int, deliveries: Sequence[int] | None = None) -> int:
        """Queue failed deliveries again, by default all of them, and return their number."""
        body = {"deliveries": deliveries}
        return int(self.request("POST", f"{_WEBHOOKS}/{webhook}/resend", body).json()["resent"])

    def delete_webhook(self, webhook: int) -> None:
        self.request("DELETE", f"{_WEBHOOKS}/{webhook}")
