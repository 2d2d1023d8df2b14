"""Every table. `metadata` holds them all once this package is imported."""

from app.storage.tables import cohort, models, operations
from app.storage.tables.base import metadata

__all__ = ["cohort", "metadata", "models", "operations"]
