"""Participants: listing them, their drill results, and exporting or erasing their data."""
