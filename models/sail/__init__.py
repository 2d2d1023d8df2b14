"""The default recipe: SAIL as one generative model of trials. docs/model.md gives its equations.

Start with `model`, which calls `training` to estimate the weights and `posterior` to fit one person.

Tensor shapes use the letters of `models.cohort`, and also these: P features, A shapes of a channel, C
covariates, E effects of conditions, B frequency bands and F outputs of the context encoder. A "shape" is a
principal component of how people's traces differ on one channel, and its "amount" is a trial's coefficient on
that component. Section and equation numbers refer to the SAIL paper.
"""
