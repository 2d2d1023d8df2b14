"""The facts of a corner: `reader` measures them, and `quantities` describes them for the advice."""
