"""The columns of a sheet that hold a domain's conditions and ratings."""

from collections.abc import Collection, Sequence
from functools import partial

import typer

from subskill import output
from subskill.sheets import Row, column_name, parse_number
from subskill_client.answers import Json

_UNKNOWN = ("", "-", "?", "na", "n/a", "#n/a", "nan", "unknown")


class Declared:
    def __init__(self, spec: Json) -> None:
        self._spec = spec
        self._conditions = _by_column(spec["conditions"])
        self._ratings = _by_column({name: spec["metrics"][name] for name in spec["ratings"]})
        self.columns = [*self._conditions, *self._ratings]
        self.names = [*spec["ratings"], *spec["conditions"]]

    def conditions(self, row: Row) -> dict[str, str | float]:
        return {
            name: row.value(column, partial(_condition, self._spec["conditions"][name]["values"]))
            for column, name in self._conditions.items()
            if row.cells.get(column, "").casefold() not in _UNKNOWN
        }

    def ratings(self, row: Row) -> dict[str, float]:
        return {
            name: row.value(column, parse_number)
            for column, name in self._ratings.items()
            if row.cells.get(column, "").casefold() not in _UNKNOWN
        }

    def mention_others(self, rows: Sequence[Row], used: Collection[str]) -> None:
        """A misspelt heading must not pass in silence."""
        filled = dict.fromkeys(
            column for row in rows for column, cell in row.cells.items() if column and cell
        )
        if others := [column for column in filled if column not in (*used, *self.columns)]:
            listed = ", ".join(others)
            output.say(
                f"These columns are no condition or rating here, and are left out: {listed}.", stderr=True
            )


def _by_column(parts: dict[str, Json]) -> dict[str, str]:
    """A heading may add the declared unit, as "Fuel (kg)" does."""
    with_unit = {column_name(f"{name} {part['unit']}"): name for name, part in parts.items()}
    return with_unit | {column_name(name): name for name in parts}


def _condition(values: list[str] | None, text: str) -> str | float:
    if values is None:
        return parse_number(text)
    if text.casefold() not in map(str.casefold, values):
        raise typer.BadParameter(
            f"{text!r} is not a value of this condition: write one of {', '.join(values)}."
        )
    return text
