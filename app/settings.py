"""Reads the settings of every process from SUBSKILL_* environment variables, and provides the admin key."""

import logging
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL, make_url


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SUBSKILL_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path.home() / ".subskill"
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    broker_prefix: str = "subskill:"  # of every Redis key, so that deployments can share one server
    api_key: SecretStr | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    rate_limit: PositiveFloat = 5000  # requests a second, for each key and API process
    max_queued_jobs: PositiveInt = 16  # the limit on requested jobs that wait in one domain
    large_readers: PositiveInt = 1  # how many large files are parsed at once

    device: str = "cpu"
    threads: PositiveInt = 1  # the threads of each training process
    lease_seconds: PositiveFloat = 15
    lock_seconds: PositiveFloat = 20
    max_attempts: PositiveInt = 3
    fit_seconds: PositiveFloat = 120
    train_seconds: PositiveFloat = 6 * 3600
    keep_jobs_days: PositiveFloat = 7
    keep_events_days: PositiveFloat = 30

    webhook_private_hosts: str = ""  # names, addresses and networks, with commas between them
    webhook_seconds: PositiveFloat = 15

    @property
    def database(self) -> URL:
        if self.database_url is None:
            return URL.create("sqlite", database=str(self.private_dir() / "subskill.db"))
        url = make_url(self.database_url.get_secret_value())
        return url.set(drivername="postgresql+psycopg") if url.drivername.startswith("postgres") else url

    def private_dir(self) -> Path:
        """Return the data folder. If it does not exist, create it readable only by its owner."""
        folder = self.data_dir.expanduser()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder


def read_settings() -> Settings:
    """Read settings from the environment, or else from files of the same names in SUBSKILL_SECRETS_DIR."""
    return Settings(_secrets_dir=os.environ.get("SUBSKILL_SECRETS_DIR") or None)


def new_secret() -> str:
    return f"ssk_{secrets.token_urlsafe(32)}"


def admin_secret(settings: Settings) -> str:
    """Return the admin API key: SUBSKILL_API_KEY, or else a key in the data folder, created on first use."""
    if settings.api_key:
        return settings.api_key.get_secret_value().strip()
    path = settings.private_dir() / "api-key"
    if not path.exists():
        _write_once(path, new_secret())
        logging.getLogger(__name__).info("made an admin key", extra={"fields": {"file": str(path)}})
    return path.read_text().strip()


def _write_once(path: Path, secret: str) -> None:
    """Create the key file atomically unless it exists, so that concurrent starts share one key."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:  # readable by its owner alone
        print(secret, file=draft, flush=True)
        with suppress(FileExistsError):
            os.link(draft.name, path)
