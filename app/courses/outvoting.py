"""A layout that rests on an upload or two may be wrong: a first file cut short, in the wrong unit or from
elsewhere. It would refuse the very uploads that could correct it, so each is surveyed as it arrives."""

from dataclasses import dataclass, replace

from sqlalchemy import select

from app.contexts.store import FEW_UPLOADS, Course, Setup, require_unchanged, setups_on
from app.courses.recut import Recut
from app.courses.reliance import Reliance, reliance_on
from app.courses.surveying import RankedSketch, agree, kept_sketches, resurvey
from app.domains.store import Domain, find_domain
from app.storage.tables.cohort import participants, uploads, votes
from app.uploads.cutter import Cutter
from app.uploads.cutting import Cut
from app.uploads.placing import Placement, place
from sports.errors import InputError
from sports.layout import SURVEYED
from sports.trial import ReadOptions

_MOST_OF_IT = 0.9

_NOTE = "With this file the context's layout was surveyed anew, and its earlier files were cut again."
_LOST = "Of those, {} no longer fit and do not count. Their trials give the reason."


def place_or_outvote(
    cutter: Cutter,
    domain: Domain,
    setup: Setup,
    content: bytes,
    options: ReadOptions,
    only: list[str] | None,
    dry_run: bool,
) -> Placement:
    """`only` names the people whose uploads this one may overrule, if not everyone's."""
    sharing = _if_provisional(cutter, domain, setup, only)
    if not sharing:
        return place(cutter, domain, setup, content, options)
    vote = _Vote(cutter, domain, setup, sharing, content, options, dry_run)
    try:
        placement = place(cutter, domain, setup, content, options)
    except InputError:
        if outvoted := vote.cast(None):
            return outvoted
        raise
    return vote.cast(placement.cut if placement.cut.usable else None) or placement


def _if_provisional(cutter: Cutter, domain: Domain, setup: Setup, only: list[str] | None) -> list[Setup]:
    """The contexts on the course, if its layout rests on few uploads."""
    if setup.layout_id is None or setup.is_established:
        return []
    with cutter.database.reading() as connection:
        senders = select(participants.c.name).join_from(uploads, participants).limit(FEW_UPLOADS + 1)
        sharing = setups_on(connection, domain, setup.course.name)
        names = connection.scalars(senders.where(uploads.c.context_id.in_([s.id for s in sharing]))).all()
        is_provisional = (
            len(names) <= FEW_UPLOADS and reliance_on(connection, domain, sharing) <= Reliance.PROVISIONAL
        )
    return sharing if is_provisional and (only is None or set(names) <= set(only)) else []


def _was_cut_short(held: Course, surveyed: Course) -> bool:
    """That breaks a tie, since a recording can lack its end but cannot have too much."""
    ours, theirs = (course.layout.axis.values[-1] if course.layout else 0 for course in (held, surveyed))
    return _MOST_OF_IT * theirs < ours < theirs


@dataclass(frozen=True)
class _Vote:
    """One upload, as evidence on its course's layout."""

    cutter: Cutter
    domain: Domain
    setup: Setup
    sharing: list[Setup]
    content: bytes
    options: ReadOptions
    dry_run: bool

    def cast(self, accepted: Cut | None) -> Placement | None:
        """A placement by a new layout, if the upload turns the survey against the present one. `accepted`
        is its cut by the present one, unless that refused it."""
        if accepted and accepted.rank is None:
            return None
        own = accepted if accepted and accepted.sketch else self._cut(replace(self.setup.course, layout=None))
        if own is None or own.rank is None or not own.sketch:
            return None
        with self.cutter.database.reading() as connection:
            same = select(*uploads.c["id", "context_id", "rank"]).filter_by(
                domain_id=self.domain.id, identity=own.identity
            )
            earlier = connection.execute(same).first()
            stored = select(votes.c.rank, votes.c.sketch).filter_by(context_id=self.setup.id)
            refused = [RankedSketch(*row) for row in connection.execute(stored) if row.rank != own.rank]
        if earlier and (earlier.context_id != self.setup.id or (accepted and earlier.rank == own.rank)):
            return None
        sketch = RankedSketch(own.rank, own.sketch)
        arrivals = [sketch] if accepted else [sketch, *refused]
        placement = self._resurveyed(arrivals, earlier.id if earlier else None, bool(accepted))
        if not (placement or accepted or self.dry_run) and len(refused) < SURVEYED:
            self._keep(sketch)
        return placement

    def _resurveyed(self, arrivals: list[RankedSketch], replaced: int | None, fits: bool) -> Placement | None:
        """A refused upload prevails only if more uploads fit the new layout than are lost to it."""
        held, spec = self.setup.course, self.setup.spec
        kept = [one for one in kept_sketches(self.cutter, self.sharing) if one.upload_id != replaced]
        try:
            surveyed = resurvey(self.cutter, spec, held, [*kept, *arrivals])
        except InputError:
            return None
        if surveyed.origin or (fits and agree(spec, held, surveyed)) or not (cut := self._cut(surveyed)):
            return None
        recut = Recut(self.sharing, surveyed, replaced).prepare(self.cutter)
        lost = len(recut.failures)
        if not fits and len(arrivals) + recut.uploads - lost + _was_cut_short(held, surveyed) <= lost:
            return None
        notes = (note for note, count in ((_NOTE, recut.uploads), (_LOST.format(lost), lost)) if count)
        return Placement(self.setup, surveyed, cut, recut.store, tuple(notes))

    def _cut(self, course: Course) -> Cut | None:
        try:
            cut = self.cutter.cut(self.content, self.setup.spec, course, self.options)
        except InputError:
            return None
        return cut if cut.usable else None

    def _keep(self, vote: RankedSketch) -> None:
        key = {"context_id": self.setup.id, "rank": vote.rank}
        with self.cutter.database.writing() as connection:
            require_unchanged(connection, find_domain(connection, self.domain.id, lock=True), self.setup)
            connection.execute(votes.delete().filter_by(**key))
            connection.execute(votes.insert(), key | {"sketch": vote.sketch})
