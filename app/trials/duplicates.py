"""Recognises a trial that is stored already, from another export of the same outing.

This is the one place where that is decided, for every sport, in three steps of rising cost:

1. An index finds the trials with nearly the same `signature`, a number that exporting does not change.
2. Their fingerprints, which `cutting` takes from the samples, pick the few that look most alike.
3. The sport compares those point by point, since only it knows how alike two real trials can be.

A whole file that is sent twice never comes this far: intake knows it by its `identity`.
"""

from collections.abc import Sequence
from math import isclose

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BindParameter, Connection, bindparam, select, union_all

from app.contexts.store import ContextSetup
from app.storage.arrays import unpack_channels
from app.storage.database import Record
from app.storage.tables import trials
from app.trials.cutting import FINGERPRINT_TERMS, CutFile, CutTrial
from app.trials.store import WANTED
from sports.catalogue import sport_of
from sports.signals import Array
from sports.spec import DomainSpec

_SIGNATURE_TOLERANCE = 0.005  # of its size, between two exports
_NEIGHBOURS = 12  # on each side, among everyone's trials, so that an upload costs the same in any cohort
_COMPARED = 2  # point by point, for each trial
_MAX_DISTANCE = 0.03  # of fingerprints: exports differ by up to 0.01, and one driver's laps by about 0.025

_LOW, _OWN, _HIGH = (BindParameter[float](name, required=True) for name in ("low", "signature", "high"))
_WHOLE = select(*trials.c["id", "signature", "fingerprint"]).where(
    trials.c.context_id == bindparam("context"), trials.c.fingerprint != b""
)
_THEIRS = _WHOLE.where(
    trials.c.participant_id == bindparam("person"), trials.c.signature.between(_LOW, _HIGH)
)
_SIDES = (
    _WHOLE.where(trials.c.signature.between(_LOW, _OWN)).order_by(trials.c.signature.desc()),
    _WHOLE.where(trials.c.signature.between(_OWN, _HIGH)).order_by(trials.c.signature),
)
_NEAREST = union_all(*(select(side.limit(_NEIGHBOURS).subquery()) for side in _SIDES))
_IN_FULL = select(*trials.c["id", "participant_id", "recorded_at", "metrics", "attached", "aligned"]).where(
    trials.c.id == bindparam("trial"), trials.c.upload_id != bindparam("upload"), WANTED
)


def find_duplicates(
    connection: Connection,
    setup: ContextSetup,
    person: int,
    cut: CutFile,
    sought: Sequence[CutTrial],
    upload_id: int | None,
) -> dict[float, Record]:
    """Return the stored trials that some of `sought` repeat, by the start of the latter.

    The search covers all the person's own trials in the context and the nearest of everyone's, except those
    of the upload `upload_id`.
    """
    whole = [(trial, abs(trial.signature) * _SIGNATURE_TOLERANCE) for trial in sought if trial.restorable]
    if not whole:
        return {}
    low = min(trial.signature - margin for trial, margin in whole)
    high = max(trial.signature + margin for trial, margin in whole)
    theirs = connection.execute(
        _THEIRS, {"context": setup.id, "person": person, "low": low, "high": high}
    ).all()
    own_ids, own_signatures, own_fingerprints = _as_arrays(theirs)
    found = {}
    for trial, margin in whole:
        bounds = {
            "low": trial.signature - margin,
            "signature": trial.signature,
            "high": trial.signature + margin,
        }
        ids, _, fingerprints = _as_arrays(connection.execute(_NEAREST, {"context": setup.id} | bounds).all())
        # An export that lacks the fingerprint's channel can be found only by its signature.
        same_signature = own_ids[np.abs(own_signatures - trial.signature) < 1e-6][:_COMPARED].tolist()
        alike = _most_alike(trial, np.r_[own_ids, ids], np.vstack([own_fingerprints, fingerprints]))
        for trial_id in dict.fromkeys([*alike, *same_signature]):
            stored = connection.execute(_IN_FULL, {"trial": trial_id, "upload": upload_id or 0}).first()
            if stored and _is_same_trial(setup.spec, cut, trial, stored):
                found[trial.start] = stored
                break
    return found


def _as_arrays(rows: Sequence[Record]) -> tuple[NDArray[np.int64], Array, NDArray[np.float32]]:
    """Return the ids, signatures and fingerprints of stored trials."""
    ids, signatures, fingerprints = zip(*rows, strict=True) if rows else ((), (), ())
    terms = np.frombuffer(b"".join(fingerprints), "<f4").reshape(len(rows), FINGERPRINT_TERMS)
    return np.array(ids, np.int64), np.array(signatures), terms


def _most_alike(trial: CutTrial, ids: NDArray[np.int64], fingerprints: NDArray[np.float32]) -> list[int]:
    """Return the ids of the few trials whose fingerprints are nearest to this one's, the nearest first."""
    own = np.frombuffer(trial.fingerprint, "<f4")
    distances = np.abs(fingerprints - own).sum(axis=1) / (own.sum() or 1.0)
    near = np.flatnonzero(distances < _MAX_DISTANCE)
    return list(dict.fromkeys(ids[near[distances[near].argsort()]].tolist()))[:_COMPARED]


def _is_same_trial(spec: DomainSpec, cut: CutFile, trial: CutTrial, stored: Record) -> bool:
    # Equal traces that come with different results, as from a rig that rounds coarsely, are two trials.
    stated = (
        {*cut.stated_metrics} & {*stored.metrics} & {*trial.metrics} - {*stored.attached.get("metrics", {})}
    )
    if not all(isclose(stored.metrics[name], trial.metrics[name]) for name in stated):
        return False
    ours, theirs = unpack_channels(trial.aligned), unpack_channels(stored.aligned)
    on_one_axis = len({len(values) for values in (*ours.values(), *theirs.values())}) == 1
    return on_one_axis and sport_of(spec).same(theirs, ours)
