"""Turns uploaded files into trials: domain specs, file formats, the built-in sports and their simulators.

`formats` reads an upload into a `Recording`, and the domain's `Sport` (see `catalogue`) cuts that into trials
aligned to a `Layout`. Later, the sport's `FactReader` measures each segment for the debrief.

This module defines the errors with which input is refused. Every message names the cause and the remedy.

Slow-loading scipy modules are named in full where they are called, as in `scipy.signal.find_peaks`. scipy
then imports each on first use, which saves most processes half a second.
"""


class InputError(ValueError):
    """The input cannot be used as it is. The message is shown to the user."""

    columns: list[str] | None = None
    """The names of the file's columns, if it is a table, so that a caller can offer them."""


class TooLargeError(InputError):
    """The upload exceeds a documented limit on size, memory or parsing time."""
