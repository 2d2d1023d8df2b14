"""The answer of the readiness endpoint."""

from typing import Literal

from pydantic import BaseModel, Field

Disk = Literal["database", "temporary"]


class Readiness(BaseModel):
    status: Literal["ready", "degraded", "unavailable"] = Field(
        description="Degraded: the broker is down, a queue has no worker or the temporary folder is full. "
        "Unavailable: the database does not answer, or its disk is full."
    )
    database: bool
    broker: bool | None = Field(description="Null in embedded mode.")
    workers: dict[str, int] = Field(description="Live workers, by queue.", examples=[{"fit": 1, "train": 1}])
    disks_full: list[Disk] = Field([], description="Those that have no room.")
