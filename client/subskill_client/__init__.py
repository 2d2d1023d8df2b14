"""A typed client for the Subskill service.

Start with `Client`. `client.domain(name)` gives a `Domain`, and `domain.participant(name)` gives a
`Participant`, whose methods upload trials and fetch answers.
"""

from subskill_client.api import ApiError, JobError, SubskillError, UnreachableError, UsageError
from subskill_client.client import Client, Domain
from subskill_client.participant import Participant

__all__ = [
    "ApiError",
    "Client",
    "Domain",
    "JobError",
    "Participant",
    "SubskillError",
    "UnreachableError",
    "UsageError",
]
