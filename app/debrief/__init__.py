"""The API resource for the debrief of an outing, and for the brief (one cue for the next trial)."""
