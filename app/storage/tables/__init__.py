"""Every table. `metadata` holds them all once this package is imported."""

from app.storage.tables import answers, cohort, models, operations
from app.storage.tables.base import metadata

__all__ = ["answers", "cohort", "metadata", "models", "operations"]
