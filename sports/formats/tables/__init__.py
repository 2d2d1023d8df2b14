"""Reads text tables: `table` finds the header, `cells` parses values, and `plain` and `loggers`
build logs.
"""
