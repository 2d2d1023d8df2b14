"""Recognising a trial that is here already, from another export of the same outing."""

from collections import defaultdict
from collections.abc import Sequence
from math import isclose

from sqlalchemy import BindParameter, Connection, bindparam, select, union_all

from app.contexts.store import ContextSetup
from app.storage.arrays import unpack_channels
from app.storage.database import Record
from app.storage.tables.cohort import trials
from app.trials.cutting import CutFile, CutTrial
from app.trials.store import WANTED
from sports.catalogue import sport_of
from sports.fingerprint import distances
from sports.spec import DomainSpec

_TOLERANCE = 0.005  # between the signatures of two exports
_NEIGHBOURS = 12  # each side, among other people's trials, so that an upload costs the same in any cohort
_COMPARED = 2  # in full, for each trial: those whose fingerprints are nearest
_UNLIKE = 0.03  # between fingerprints: exports differ by up to 0.01, and one driver's laps by about 0.025

_SIGNATURE = trials.c.signature
_LOW, _OWN, _HIGH = (BindParameter[float](name, required=True) for name in ("low", "signature", "high"))
_LIKENESS = select(*trials.c["id", "fingerprint", "signature"]).filter_by(context_id=bindparam("context"))
_THEIRS = _LIKENESS.where(trials.c.participant_id == bindparam("person"), _SIGNATURE.between(_LOW, _HIGH))
_SIDES = (
    _LIKENESS.where(_SIGNATURE.between(_LOW, _OWN)).order_by(_SIGNATURE.desc()),
    _LIKENESS.where(_SIGNATURE.between(_OWN, _HIGH)).order_by(_SIGNATURE),
)
_ANYONES = union_all(*(select(side.limit(_NEIGHBOURS).subquery()) for side in _SIDES))
_CHOSEN = trials.c.id.in_(bindparam("ids", expanding=True))
_IN_FULL = select(*trials.c["id", "participant_id", "recorded_at", "metrics", "attached", "aligned"]).where(
    _CHOSEN, trials.c.upload_id != bindparam("upload"), WANTED
)


def find_duplicates(
    connection: Connection,
    setup: ContextSetup,
    person: int,
    cut: CutFile,
    sought: Sequence[CutTrial],
    upload_id: int | None,
) -> dict[float, Record]:
    """By their start, the stored trials that some of `sought` are copies of. It looks at all the person's
    trials of about their signature and the nearest of everyone's, outside the upload `upload_id`."""
    whole = [(trial, abs(trial.signature) * _TOLERANCE) for trial in sought if trial.restorable]
    if not whole:
        return {}
    place = {"context": setup.id, "person": person}
    span = {"low": min(t.signature - m for t, m in whole), "high": max(t.signature + m for t, m in whole)}
    own = connection.execute(_THEIRS, place | span).all()
    theirs, by_signature = {key: value for key, value, _ in own if value}, defaultdict(list)
    for key, _, signature in own:
        by_signature[round(signature, 6)].append(key)
    their_ids, their_prints = list(theirs), list(theirs.values())
    found = {}
    for trial, margin in whole:
        near = {
            "low": trial.signature - margin,
            "signature": trial.signature,
            "high": trial.signature + margin,
        }
        others = {key: value for key, value, _ in connection.execute(_ANYONES, place | near) if value}
        ids = their_ids + [key for key in others if key not in theirs]
        prints = their_prints + [value for key, value in others.items() if key not in theirs]
        apart = distances(trial.fingerprint, prints)
        likely = [ids[index] for index in apart.argsort()[:_COMPARED] if apart[index] < _UNLIKE]
        # An export that lacks the fingerprint's channel can be found only by its signature.
        nearest = [*likely, *by_signature.get(round(trial.signature, 6), [])[:_COMPARED]]
        rows = (
            connection.execute(_IN_FULL, {"ids": nearest, "upload": upload_id or 0}).all() if nearest else []
        )
        ordered = sorted(rows, key=lambda row: nearest.index(row.id))
        if copy := next((row for row in ordered if _is_copy(setup.spec, cut, trial, row)), None):
            found[trial.start] = copy
    return found


def _is_copy(spec: DomainSpec, cut: CutFile, trial: CutTrial, other: Record) -> bool:
    # Equal traces that come with different results, as from a rig that rounds coarsely, are two trials.
    stated = (
        {*cut.stated_metrics} & {*other.metrics} & {*trial.metrics} - {*other.attached.get("metrics", {})}
    )
    if not all(isclose(other.metrics[name], trial.metrics[name]) for name in stated):
        return False
    ours, theirs = unpack_channels(trial.aligned), unpack_channels(other.aligned)
    on_one_axis = len({len(values) for values in (*ours.values(), *theirs.values())}) == 1
    return on_one_axis and sport_of(spec).same(theirs, ours)
