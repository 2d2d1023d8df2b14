import json
from pathlib import Path
from typing import Annotated

import typer

from sports.formats.decoding import decode_document
from subskill import output, reports
from subskill.connection import connected
from subskill.options import AsJson, Url
from subskill_client import UsageError
from subskill_client.arrays import Json


def domain(
    name: Annotated[str | None, typer.Argument(help="Default: list them all.")] = None,
    preset: Annotated[str | None, typer.Option(help="Make it a separate cohort of this sport.")] = None,
    spec: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Make or change it by this JSON file.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List, show or declare domains."""
    if preset and spec:
        raise UsageError("Give either --preset or --spec: a spec can name a preset itself.")
    declared = _read_spec(spec) if spec else {"preset": preset} if preset else None
    if name is None and declared is not None:
        raise UsageError("The domain has no name: give one, as in `subskill domain juniors --preset racing`.")
    with connected(url) as client:
        if name is None:
            everything = list(client.items("/v1/domains"))
            return output.print_json({"items": everything}) if as_json else reports.domains(everything)
        described = (
            client.domain(name) if declared is None else client.put_domain(name, declared)
        ).describe()
    return output.print_json(described) if as_json else reports.domain(described)


def _read_spec(path: Path) -> Json:
    text = decode_document(path.read_bytes(), "JSON")
    try:
        spec = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} cannot be read as JSON ({error}): correct it.") from None
    if not isinstance(spec, dict):
        raise UsageError(f'{path} is not a spec: write one object, such as {{"preset": "racing"}}.')
    return spec
