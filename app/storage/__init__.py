"""The database, which holds all of the service's state."""
