"""The API resource for one participant's skill, predictions, what-ifs, progress and trial comparisons."""
