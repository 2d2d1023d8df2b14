"""A review of one outing: what to fix, why, and whether the last advice worked. It needs no model."""
