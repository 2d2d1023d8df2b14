"""Lessons: what a coach told a participant, the outcome at their next outing, and effects over all pupils."""
