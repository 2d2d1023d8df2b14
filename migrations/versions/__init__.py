"""The schema revisions, with one module for each."""
