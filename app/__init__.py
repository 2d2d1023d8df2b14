"""The HTTP API and its storage. Each resource's folder has `endpoints.py`, `schemas.py` and `service.py`."""
