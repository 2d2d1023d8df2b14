"""The loss that a fit minimises, written out through the bases, for one outing and one day's drills."""

import torch

from models.sail import evidence
from models.sail.bases import alpha
from models.sail.features import read
from models.sail.model import Sail


def reconstruction_loss(model, person):
    """A function of the latent vector.

    Each call blends the bases, and weighs what they leave of the trials.
    """
    model = Sail.load(model.state())  # whatever a fit has cached cannot be differentiated through
    shared, ((key, context),) = model.shared, ((key, model.contexts[key]) for key in person.contexts)
    (outings,) = evidence.outings(shared, model.contexts, person)
    terms = []
    for part in evidence.observations(shared, person, 0, outings):
        seen, root = part.counts > 0, part.counts.rsqrt()
        terms.append((part, seen, (part.persistent + part.noise * root.outer(root))[seen][:, seen].inverse()))
    (_, shown, habits), prior = shared.slices.parts, shared.slices.prior.inverse()
    metrics, reader = len(context.local.offsets), context.local.reader
    no_metrics = torch.zeros(1, len(shared.features.transform))

    def features(latent):
        blend = context.bases.blend(alpha(shown @ latent)[:, None], shared.on_channels @ (habits @ latent))
        shapes = shared.features(no_metrics, read((blend - context.bases.middle).float()[None], reader))[0]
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
