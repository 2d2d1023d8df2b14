"""The whole cohort's skill, trials and embeddings, as tables."""
