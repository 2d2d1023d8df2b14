"""Recognising a trial that is here already, from another export of the same outing."""

from math import isclose

from sqlalchemy import BindParameter, Connection, bindparam, select, union

from app.domains.store import Domain
from app.storage.arrays import unpack_channels
from app.storage.database import Record
from app.storage.tables.cohort import trials
from app.trials.store import WANTED
from app.uploads.cutting import Cut, CutTrial
from sports.catalogue import sport_of

_TOLERANCE = 0.005  # between the signatures of two exports
_NEIGHBOURS = 6  # each side, among other people's trials, so that an upload costs the same in any cohort

_LIKELY = select(trials.c.id).where(
    trials.c.context_id == bindparam("context"), trials.c.upload_id != bindparam("upload"), WANTED
)
_SIGNATURE = trials.c.signature
_LOW, _OWN, _HIGH = (BindParameter[float](name, required=True) for name in ("low", "signature", "high"))
_SEARCHES = (
    _LIKELY.where(_SIGNATURE.between(_LOW, _HIGH), trials.c.participant_id == bindparam("person")),
    _LIKELY.where(_SIGNATURE.between(_LOW, _OWN)).order_by(_SIGNATURE.desc()).limit(_NEIGHBOURS),
    _LIKELY.where(_SIGNATURE.between(_OWN, _HIGH)).order_by(_SIGNATURE).limit(_NEIGHBOURS),
)
_CANDIDATES = (
    select(*trials.c["id", "participant_id", "metrics", "aligned"])
    .where(trials.c.id.in_(union(*(select(search.subquery()) for search in _SEARCHES))))
    .order_by(trials.c.id)
)


def find_copy(
    connection: Connection,
    domain: Domain,
    context_id: int,
    person: int,
    cut: Cut,
    trial: CutTrial,
    upload_id: int | None,
) -> Record | None:
    """Looks at all of the person's likely trials and the nearest of everyone's, outside `upload_id`."""
    if not trial.restorable:
        return None
    margin = abs(trial.signature) * _TOLERANCE
    values = {"low": trial.signature - margin, "signature": trial.signature, "high": trial.signature + margin}
    values |= {"context": context_id, "person": person, "upload": upload_id or 0}
    sport, aligned = sport_of(domain.spec), unpack_channels(trial.aligned)
    for other in connection.execute(_CANDIDATES, values).all():
        # Equal traces that come with different results, as from a rig that rounds coarsely, are two trials.
        stated = [name for name in cut.stated_metrics if name in other.metrics and name in trial.metrics]
        agree = all(isclose(other.metrics[name], trial.metrics[name]) for name in stated)
        if agree and sport.same(unpack_channels(other.aligned), aligned):
            return other
    return None
