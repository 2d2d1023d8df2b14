"""Uploads: the kept files, and reading them."""
