"""Model versions: training, evaluating, exporting and importing them, and tracking what is out of date."""
