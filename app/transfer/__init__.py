"""Models that travel between servers."""
