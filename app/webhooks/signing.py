"""Signatures as the Standard Webhooks specification gives them."""

import hmac
import secrets
import time
from base64 import b64decode, b64encode

_PREFIX = "whsec_"


def new_signing_secret() -> str:
    return _PREFIX + b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, message: str, body: bytes) -> dict[str, str]:
    """For one attempt. `message` is the same in all of them, so that a receiver can drop repeats."""
    moment = str(int(time.time()))
    key = b64decode(secret.removeprefix(_PREFIX))
    signature = b64encode(hmac.digest(key, f"{message}.{moment}.".encode() + body, "sha256")).decode()
    return {"webhook-id": message, "webhook-timestamp": moment, "webhook-signature": f"v1,{signature}"}
