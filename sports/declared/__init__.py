"""Reads and aligns trials for any sport that has no code of its own, using only its domain's spec."""
