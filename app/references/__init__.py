"""The trials that debriefs and comparisons are measured against. This resource has no endpoints."""
