"""The loss that a fit minimises, written out through the bases, for one outing and one day's drills."""

from dataclasses import replace

import torch

from models.sail import posterior
from models.sail.bases import alpha
from models.sail.model import Sail


def at_one_moment(person):
    """With drills dated as the last trial is, since the loss below leaves out the drift between them."""
    now = max(trials.days.max() for trials in person.contexts.values())
    return replace(person, results=replace(person.results, days=now.expand_as(person.results.days)))


def reconstruction_loss(model, person):
    """A function of the latent vector.

    Each call blends the bases, and weighs what they leave of the trials.
    """
    model = Sail.load(model.state())  # whatever a fit has cached cannot be differentiated through
    shared, ((key, context),) = model.shared, ((key, model.contexts[key]) for key in person.contexts)
    (outings,) = model._outings(person)
    terms = []
    for part in posterior.observations(shared, person, 0, outings):
        seen, root = part.counts > 0, part.counts.rsqrt()
        terms.append((part, seen, (part.persistent + part.noise * root.outer(root))[seen][:, seen].inverse()))
    (_, shown, habits), prior = shared.slices.parts, shared.slices.prior.inverse()
    metrics, reader = len(context.local.offsets), context.local.reader[..., :-1].double()
    no_metrics = torch.zeros(1, len(shared.features.transform))

    def features(latent):
        blend = context.bases.blend(alpha(shown @ latent)[:, None], shared.on_channels @ (habits @ latent))
        amounts = (blend - context.bases.middle).nan_to_num().T[:, None] @ reader
        shapes = shared.features(no_metrics, amounts.view(1, -1))[0]
        return torch.cat([context.loadings[:metrics] @ latent, shapes[metrics:]])

    def loss(latent):
        total = latent @ prior @ latent
        for part, seen, precision in terms:
            error = (part.residual - (features(latent) if part.source == key else part.loadings @ latent))[
                seen
            ]
            total = total + error @ precision @ error
        return total

    return loss
