"""What a model expects of a participant in one context: predictions, what-ifs and recommendations."""
