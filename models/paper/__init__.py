"""The `paper` recipe: SAIL's network as arXiv 2608.23776 describes it in section 3, and two ablations."""
