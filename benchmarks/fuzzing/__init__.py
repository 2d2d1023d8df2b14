"""Damaged files: none may crash a reader or cost too much, and no damaged swing may get a wrong value."""
