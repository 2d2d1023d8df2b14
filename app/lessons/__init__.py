"""Lessons: what a coach told a participant, and what came of it."""
