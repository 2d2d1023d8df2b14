"""Answers about one participant: skill, predictions, what-ifs, progress and trial comparisons."""
