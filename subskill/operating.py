"""The commands that operate the service: serving, workers, migration, backups, keys, events and webhooks.

Serving, workers, migration, backups and `keys admin` use this machine's settings directly. The other commands
go through the API, so they also work on a remote server.
"""

import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, TextIO

import typer

from subskill import output
from subskill.options import AsJson, Url, connected, time_option
from subskill_client import SubskillError, UsageError

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000

Port = Annotated[int, typer.Option(min=1, max=65535)]


class Queue(StrEnum):
    FIT = "fit"
    TRAIN = "train"


def serve(host: str = DEFAULT_HOST, port: Port = DEFAULT_PORT) -> None:
    """Serve the API and the coach's page. If no broker is set, also run the background workers."""
    from subskill import local_server

    local_server.serve(local_server.load_settings(), host, port)


def worker(
    queue: Annotated[
        list[Queue] | None, typer.Option(help="One process for each. Default: fit and train.")
    ] = None,
) -> None:
    """Run Celery workers."""
    from subskill.local_server import load_settings, prepare
    from worker.supervisor import running_workers

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with running_workers(prepare(load_settings()), [each.value for each in queue or Queue]):
        stopping.wait()


def check_worker(queue: Annotated[Queue, typer.Option()]) -> None:
    """Exit with an error unless this host has a live worker for the queue. Use it as a health check."""
    from app.jobs.service import live_workers
    from app.storage.database import Database
    from subskill.local_server import load_settings

    with Database(load_settings().database).reading() as connection:
        if not live_workers(connection, socket.gethostname())[queue.value]:
            raise SubskillError(f"This host has no live {queue} worker: see the log of `subskill worker`.")


def migrate() -> None:
    """Bring the database up to this release's schema."""
    from subskill.local_server import load_settings, prepare

    prepare(load_settings())


_STREAM = Path("-")


def backup(file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")]) -> None:
    """Write the whole database to one file. The service can keep running."""
    from app.storage.maintenance import back_up
    from subskill.local_server import load_settings

    with _copy_progress("Backing up") as progress, _as_file(file, sys.stdout) as path:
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
    from subskill.local_server import load_settings

    with _copy_progress("Restoring") as progress, _as_file(file, sys.stdin) as path:
        if file == _STREAM:
            with path.open("wb") as content:
                shutil.copyfileobj(sys.stdin.buffer, content)
        maintenance.restore(path, load_settings().database, PRESETS, progress, replace)
    output.say(f"Restored {'the backup' if file == _STREAM else file}.")


@contextmanager
def _as_file(file: Path, stream: TextIO) -> Iterator[Path]:
    """Yield `file`, or a private temporary file if `file` is `-`, which means a pipe.

    A backup is an SQLite database, which can only be read or written as a real file.
    """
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
def _copy_progress(label: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar for a backup or restore, and turn database errors into plain messages."""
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


keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@keys.command()
def admin() -> None:
    """Print this machine's admin key: SUBSKILL_API_KEY, or else the one in the data folder."""
    from app.settings import admin_secret
    from subskill.local_server import load_settings

    output.say(admin_secret(load_settings()))


@keys.command("create")
def create_key(
    name: Annotated[str, typer.Argument(help="What the key is for.")],
    scope: Literal["read", "write", "admin"] = "read",
    domain: Annotated[list[str] | None, typer.Option(help="Limit it to these. Repeatable.")] = None,
    participant: Annotated[
        list[str] | None, typer.Option(help="Limit it to these people, in one --domain. Repeatable.")
    ] = None,
    expires: Annotated[datetime | None, typer.Option(parser=time_option, metavar="TIME")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print its secret, which cannot be shown again."""
    with connected(url) as client:
        key = client.create_key(name, scope, domains=domain, participants=participant, expires_at=expires)
    if as_json:
        output.print_json(key)
    else:
        output.say(f"Key {key['id']} has the scope {scope}. Its secret is shown this once:", stderr=True)
        output.say(key["key"])


@keys.command("list")
def list_keys(url: Url = None, as_json: AsJson = False) -> None:
    """List the API keys, without their secrets."""
    with connected(url) as client:
        made = list(client.keys())
    if as_json:
        output.print_json({"items": made})
        return
    output.heading(output.counted(len(made), "key"))
    output.table(
        ["Id", "Name", "Scope", "Domains", "Participants", "Made", "Expires", "Revoked"],
        (
            [
                key["id"],
                key["name"],
                key["scope"],
                "all" if key["domains"] is None else ", ".join(key["domains"]),
                ", ".join(key["participants"] or []),
                *(time and time[:10] for time in (key["created_at"], key["expires_at"], key["revoked_at"])),
            ]
            for key in made
        ),
    )


@keys.command()
def revoke(key: Annotated[int, typer.Argument(help="Its id.")], url: Url = None) -> None:
    """Revoke an API key permanently."""
    with connected(url) as client:
        client.revoke_key(key)
    output.say(f"Key {key} is revoked.")


def events(
    after: Annotated[int | None, typer.Option(min=0, help="The id of the last event that you have.")] = None,
    domain: Annotated[str | None, typer.Option("--domain", "-d")] = None,
    participant: str | None = None,
    types: Annotated[list[str] | None, typer.Option("--type", help="Only these. Repeatable.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
    url: Url = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List events, such as uploads and trained models, oldest first."""
    with connected(url) as client, suppress(KeyboardInterrupt):
        for event in client.events(after, domain=domain, participant=participant, types=types, follow=follow):
            if as_json:
                output.print_json(event)
            else:
                words = [event["id"], event["created_at"][:19], event["type"], event["domain"]]
                words += [event["participant"], *(f"{name}={value}" for name, value in event["data"].items())]
                output.say("  ".join(str(word) for word in words if word))
            sys.stdout.flush()


webhooks = typer.Typer(help="Have events sent to your own server.", no_args_is_help=True)

WebhookId = Annotated[int, typer.Argument(help="Its id.")]


@webhooks.command("create")
def create_webhook(
    receiver: Annotated[str, typer.Argument(help="The URL to POST each event to.")],
    types: Annotated[list[str] | None, typer.Option("--type", help="Only these. Repeatable.")] = None,
    domain: Annotated[list[str] | None, typer.Option(help="Only these. Repeatable.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a webhook and print its signing secret, which cannot be shown again."""
    with connected(url) as client:
        webhook = client.create_webhook(receiver, types=types, domains=domain)
    if as_json:
        output.print_json(webhook)
    else:
        output.say(f"Webhook {webhook['id']} is made. Its signing secret is shown this once:", stderr=True)
        output.say(webhook["secret"])


@webhooks.command("list")
def list_webhooks(url: Url = None, as_json: AsJson = False) -> None:
    """List the webhooks, without their secrets."""
    with connected(url) as client:
        made = list(client.webhooks())
    if as_json:
        output.print_json({"items": made})
        return
    output.heading(output.counted(len(made), "webhook"))
    output.table(
        ["Id", "URL", "Types", "Domains", "State"],
        (
            [
                each["id"],
                each["url"],
                *(", ".join(some or ["all"]) for some in (each["types"], each["domains"])),
                "disabled" if each["disabled_at"] else "enabled",
            ]
            for each in made
        ),
    )


@webhooks.command()
def deliveries(
    webhook: WebhookId,
    state: Literal["pending", "delivered", "failed"] | None = None,
    last: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a webhook's latest deliveries, and why any has failed."""
    with connected(url) as client:
        log = list(islice(client.deliveries(webhook, state), last))
    if as_json:
        output.print_json({"items": log})
        return
    output.heading(f"Deliveries of webhook {webhook}" if log else "There are none.")
    output.table(
        ["Id", "Event", "Type", "State", "Attempts", "Next (UTC)", "Last error"],
        (
            [
                each["id"],
                each["event"],
                each["type"],
                each["state"],
                len(each["attempts"]),
                each["next_attempt_at"] and each["next_attempt_at"][:19],
                each["attempts"][-1]["error"] if each["attempts"] else None,
            ]
            for each in log
        ),
    )


@webhooks.command()
def resend(
    webhook: WebhookId,
    delivery: Annotated[list[int] | None, typer.Option(help="Only the one with this id. Repeatable.")] = None,
    url: Url = None,
) -> None:
    """Send a webhook's failed deliveries again."""
    with connected(url) as client:
        count = client.resend_deliveries(webhook, delivery)
    output.say(f"Failed deliveries that will be sent again: {count}.")


@webhooks.command()
def rotate(
    webhook: WebhookId,
    overlap_hours: Annotated[float, typer.Option(min=0, help="How long the old secret also signs.")] = 24,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Replace a webhook's signing secret and print the new one, which cannot be shown again."""
    with connected(url) as client:
        rotated = client.rotate_webhook_secret(webhook, overlap_hours=overlap_hours)
    if as_json:
        output.print_json(rotated)
    else:
        output.say(f"The old secret also signs for {overlap_hours:g} hours. The new one is:", stderr=True)
        output.say(rotated["secret"])


@webhooks.command()
def enable(webhook: WebhookId, url: Url = None) -> None:
    """Enable a webhook that was disabled, by hand or because its receiver answered 410."""
    with connected(url) as client:
        client.enable_webhook(webhook)
    output.say(f"Webhook {webhook} is enabled. `subskill webhooks resend {webhook}` sends what it missed.")


@webhooks.command()
def disable(webhook: WebhookId, url: Url = None) -> None:
    """Send nothing to a webhook until it is enabled again."""
    with connected(url) as client:
        client.enable_webhook(webhook, False)
    output.say(f"Webhook {webhook} is disabled.")


@webhooks.command()
def delete(webhook: WebhookId, url: Url = None) -> None:
    """Delete a webhook, and discard the deliveries that it has not yet received."""
    with connected(url) as client:
        client.delete_webhook(webhook)
    output.say(f"Webhook {webhook} is deleted.")
