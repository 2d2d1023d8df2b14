"""Reads an upload's bytes into a recording. Start at `reading`, which lists the formats."""
