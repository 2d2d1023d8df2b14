"""Cuts a recording into laps, validates them and aligns them by position on the circuit. Start
at `trials`.
"""
