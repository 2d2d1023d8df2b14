"""`Client`, the client's entry point. It gives access to domains, and manages keys, events and webhooks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self, cast

from subskill_client.answers import Caller, Delivery, Event, Key, NewKey, NewWebhook, Webhook
from subskill_client.api import Api, Moment, SubskillError, UsageError
from subskill_client.domain import Domain

DEFAULT_URL = "http://127.0.0.1:8000"
_TIMEOUT_SECONDS = 660  # the server may take ten minutes over a large file
_FOLLOW_SECONDS = 25  # shorter than the 30 s timeout of many proxies
_KEYS, _WEBHOOKS = "/v1/keys", "/v1/webhooks"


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
