"""Reads motion capture files and pose estimators' output: named markers, each with its path."""
