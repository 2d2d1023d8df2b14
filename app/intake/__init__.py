"""Taking uploads in, and moving and deleting them with their trials."""
