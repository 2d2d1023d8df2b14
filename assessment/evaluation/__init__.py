"""Compares the model with baseline methods on held-out participants, as in the paper's section 5."""
