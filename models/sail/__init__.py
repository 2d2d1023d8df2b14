"""The default recipe: SAIL as one generative model of trials. docs/model.md gives its equations.

Letters in shapes, beyond those of `models.cohort`: P features, A shapes of a channel, C covariates.
"""
