"""Contexts, the courses that they lie on, and the layouts that their trials are aligned to."""
