import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TextIO

import typer

from subskill import output
from subskill_client import SubskillError, UsageError

_STREAM = Path("-")


def backup(file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")]) -> None:
    """Write the whole database to one file. The service can keep running."""
    from app.storage.maintenance import back_up
    from subskill.local.settings import load_settings

    with _copying("Backing up") as progress, _on_disk(file, sys.stdout) as path:
        back_up(load_settings().database, path, progress)
        size = path.stat().st_size
        if file == _STREAM:
            with path.open("rb") as content:
                shutil.copyfileobj(content, sys.stdout.buffer)
            sys.stdout.flush()
    name = "the backup" if file == _STREAM else file
    output.say(
        f"Wrote {name} ({size / 1e6:.1f} MB). It holds everyone's data: keep it private.",
        stderr=file == _STREAM,
    )


def restore(
    file: Annotated[
        Path, typer.Argument(help="A backup, embedded mode's subskill.db, or - for standard input.")
    ],
    replace: Annotated[bool, typer.Option("--replace", help="Delete whatever the database holds.")] = False,
) -> None:
    """Fill an empty database from a backup, which may come from PostgreSQL or from embedded mode."""
    from app.storage import maintenance
    from sports.catalogue import PRESETS
    from subskill.local.settings import load_settings

    with _copying("Restoring") as progress, _on_disk(file, sys.stdin) as path:
        if file == _STREAM:
            with path.open("wb") as content:
                shutil.copyfileobj(sys.stdin.buffer, content)
        maintenance.restore(path, load_settings().database, PRESETS, progress, replace)
    output.say(f"Restored {'the backup' if file == _STREAM else file}.")


@contextmanager
def _on_disk(file: Path, stream: TextIO) -> Iterator[Path]:
    """A backup that is piped passes through a private file, since SQLite cannot stream."""
    if file != _STREAM:
        yield file
        return
    if stream.isatty():
        raise UsageError(
            "A backup cannot pass through a terminal: redirect it, and give Docker the option -T."
        )
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "backup.db")


@contextmanager
def _copying(label: str) -> Iterator[Callable[[float], None]]:
    import sqlite3

    from sqlalchemy.exc import ArgumentError, DBAPIError

    from app.storage.maintenance import StorageError

    try:
        with output.progress_bar(label) as show:
            yield lambda share: show(share, "")
    except StorageError as error:
        raise SubskillError(str(error)) from None
    except (DBAPIError, ArgumentError, sqlite3.Error) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise SubskillError(
            f"Nothing was written ({cause}): check the file, SUBSKILL_DATABASE_URL and the free space."
        ) from None
