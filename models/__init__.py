"""The statistical models: SAIL's recipes, and the baselines that they are compared with.

`assessment` turns trials into the tensors of `cohort`, and calls a model through the interface in `recipe`.
Nothing here knows about sports, the database or HTTP.
"""
