from typing import Annotated, Literal

import typer

from subskill import output
from subskill.connection import connected
from subskill.options import AsJson, Url

_KEYS = "/v1/keys"

keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@keys.command()
def admin() -> None:
    """Print this machine's admin key: SUBSKILL_API_KEY, or else the one in the data folder."""
    from app.http.authentication import admin_secret
    from subskill.local.settings import load_settings

    output.say(admin_secret(load_settings()))


@keys.command()
def create(
    name: Annotated[str, typer.Argument(help="What the key is for.")],
    scope: Literal["read", "write", "admin"] = "read",
    domain: Annotated[list[str] | None, typer.Option(help="Limit it to these. Repeatable.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print its secret, which cannot be shown again."""
    with connected(url) as client:
        key = client.request("POST", _KEYS, {"name": name, "scope": scope, "domains": domain}).json()
    if as_json:
        output.print_json(key)
    else:
        output.say(f"Key {key['id']} has the scope {scope}. Its secret is shown this once:", stderr=True)
        output.say(key["key"])


@keys.command("list")
def list_keys(url: Url = None, as_json: AsJson = False) -> None:
    """List the keys that were made, without their secrets."""
    with connected(url) as client:
        made = list(client.items(_KEYS))
    if as_json:
        output.print_json({"items": made})
        return
    output.heading(output.counted(len(made), "key"))
    output.table(
        ["Id", "Name", "Scope", "Domains", "Made", "Revoked"],
        (
            [
                key["id"],
                key["name"],
                key["scope"],
                ", ".join(key["domains"] or ["all"]),
                key["created_at"][:10],
                key["revoked_at"] and key["revoked_at"][:10],
            ]
            for key in made
        ),
    )


@keys.command()
def revoke(key: Annotated[int, typer.Argument(help="Its id.")], url: Url = None) -> None:
    """Revoke a key for good."""
    with connected(url) as client:
        client.request("DELETE", f"{_KEYS}/{key}", repeatable=True)
    output.say(f"Key {key} is revoked.")
