"""Reads the models that release 0.1.0 trained by default: linear mixed models of summary measures.

Nothing here trains, and no number may change: stored models must give the answers that they gave. A latent
vector holds a person's P true measures (metrics, performance, then shape loadings) and then their K levels.
"""
