"""Reading the settings and readying their database, with plain messages for what goes wrong."""

from pydantic import ValidationError
from sqlalchemy.exc import ArgumentError, DBAPIError

from app.processes import configure_logs
from app.settings import Settings, read_settings
from subskill_client import SubskillError


def load_settings() -> Settings:
    try:
        return read_settings()
    except ValidationError as error:
        fault = error.errors()[0]
        raise SubskillError(f"Correct SUBSKILL_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from None


def prepare(settings: Settings) -> Settings:
    from app.storage.maintenance import (  # a command that finds a server needs no Alembic
        StorageError,
        migrate,
    )

    configure_logs(settings.log_level)
    try:
        migrate(settings.database)
    except StorageError as error:
        raise SubskillError(str(error)) from None
    except (DBAPIError, ArgumentError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        setting = "SUBSKILL_DATABASE_URL" if settings.database_url else "SUBSKILL_DATA_DIR"
        raise SubskillError(f"The database cannot be opened ({cause}): check {setting}.") from None
    return settings
