"""The debrief of an outing."""
