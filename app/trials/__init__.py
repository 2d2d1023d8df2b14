"""Uploaded files and the trials that are cut from them."""
