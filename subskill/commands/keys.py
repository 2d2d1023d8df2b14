from datetime import datetime
from typing import Annotated, Literal

import typer

from subskill import output
from subskill.connection import connected
from subskill.options import AsJson, Url, time_option

keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@keys.command()
def admin() -> None:
    """Print this machine's admin key: SUBSKILL_API_KEY, or else the one in the data folder."""
    from app.settings import admin_secret
    from subskill.local.settings import load_settings

    output.say(admin_secret(load_settings()))


@keys.command()
def create(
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
    """List the keys that were made, without their secrets."""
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
    """Revoke a key for good."""
    with connected(url) as client:
        client.revoke_key(key)
    output.say(f"Key {key} is revoked.")
