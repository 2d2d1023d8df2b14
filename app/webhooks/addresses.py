"""Where a webhook may go. Whoever holds an admin key must not reach the server's own network through it."""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from app.errors import ProblemError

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
    def __init__(self, private_hosts: str) -> None:
        self._names = {_plain(entry) for entry in private_hosts.split(",")}
        self._networks = []
        for entry in self._names:
            with suppress(ValueError):
                self._networks.append(ip_network(entry, strict=False))

    def addresses(self, url: httpx.URL) -> list[str]:
        """To connect to. Connecting by name would look it up again, and might get another answer."""
        found = list(dict.fromkeys(resolve(url.raw_host.decode())))
        self._check(url.host, found)
        return found

    def check_literal(self, url: str) -> None:
        """An early refusal, for a URL that spells its address out."""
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
