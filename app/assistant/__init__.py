"""The Model Context Protocol server, through which an AI coach asks the service."""
