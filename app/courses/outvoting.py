"""A layout that rests on an upload or two may be wrong: a first file cut short, in the wrong unit or from
elsewhere. It would refuse the very uploads that could correct it, so those are heard as they arrive."""

from dataclasses import dataclass, replace

from sqlalchemy import select

from app.contexts.store import FEW_UPLOADS, Course, Setup, confirm, setups_on
from app.courses.recut import Recut
from app.courses.reliance import Reliance, reliance_on
from app.courses.surveying import Witness, agree, kept_witnesses, resurvey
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
    sharing = _if_young(cutter, domain, setup, only)
    if not sharing:
        return place(cutter, domain, setup, content, options)
    poll = _Poll(cutter, domain, setup, sharing, content, options, dry_run)
    try:
        placement = place(cutter, domain, setup, content, options)
    except InputError:
        if outvoted := poll.hear(None):
            return outvoted
        raise
    return poll.hear(placement.cut if placement.cut.usable else None) or placement


def _if_young(cutter: Cutter, domain: Domain, setup: Setup, only: list[str] | None) -> list[Setup]:
    """The contexts on the course, if little speaks for its layout."""
    if setup.layout_id is None or setup.is_established:
        return []
    with cutter.database.reading() as connection:
        senders = select(participants.c.name).join_from(uploads, participants).limit(FEW_UPLOADS + 1)
        sharing = setups_on(connection, domain, setup.course.name)
        names = connection.scalars(senders.where(uploads.c.context_id.in_([s.id for s in sharing]))).all()
        is_young = len(names) <= FEW_UPLOADS and reliance_on(connection, domain, sharing) <= Reliance.THIN
    return sharing if is_young and (only is None or set(names) <= set(only)) else []


def _was_cut_short(held: Course, surveyed: Course) -> bool:
    """That breaks a tie, since a recording can lack its end but cannot have too much."""
    ours, theirs = (course.layout.axis.values[-1] if course.layout else 0 for course in (held, surveyed))
    return _MOST_OF_IT * theirs < ours < theirs


@dataclass(frozen=True)
class _Poll:
    cutter: Cutter
    domain: Domain
    setup: Setup
    sharing: list[Setup]
    content: bytes
    options: ReadOptions
    dry_run: bool

    def hear(self, accepted: Cut | None) -> Placement | None:
        """A placement by a new layout, if the upload turns the survey against the present one."""
        held, spec = self.setup.course, self.setup.spec
        if accepted and accepted.rank is None:
            return None
        own = accepted if accepted and accepted.sketch else self._cut(replace(held, layout=None))
        if own is None or own.rank is None or not own.sketch:
            return None
        with self.cutter.database.reading() as connection:
            same = select(*uploads.c["id", "context_id", "rank"]).filter_by(
                domain_id=self.domain.id, identity=own.identity
            )
            earlier = connection.execute(same).first()
            cast = select(votes.c.rank, votes.c.sketch).filter_by(context_id=self.setup.id)
            refused = [Witness(*row) for row in connection.execute(cast) if row.rank != own.rank]
        if earlier and (earlier.context_id != self.setup.id or (accepted and earlier.rank == own.rank)):
            return None
        replaced = earlier.id if earlier else None
        kept = [one for one in kept_witnesses(self.cutter, self.sharing) if one.upload_id != replaced]
        backers = [Witness(own.rank, own.sketch), *([] if accepted else refused)]
        try:
            surveyed = resurvey(self.cutter, spec, held, [*kept, *backers])
        except InputError:
            return None
        if (
            surveyed.origin is None
            and not (accepted and agree(spec, held, surveyed))
            and (cut := self._cut(surveyed))
        ):
            recut = Recut(self.sharing, surveyed, replaced).prepare(self.cutter)
            fitting = len(backers) + recut.uploads - len(recut.failures)
            if accepted or fitting + _was_cut_short(held, surveyed) > len(recut.failures):
                notes = [_NOTE] * bool(recut.uploads) + [_LOST.format(len(recut.failures))] * bool(
                    recut.failures
                )
                return Placement(self.setup, surveyed, cut, recut.store, tuple(notes))
        if not accepted and not self.dry_run and len(refused) < SURVEYED:
            self._keep_vote(backers[0])
        return None

    def _cut(self, course: Course) -> Cut | None:
        try:
            cut = self.cutter.cut(self.content, self.setup.spec, course, self.options)
        except InputError:
            return None
        return cut if cut.usable else None

    def _keep_vote(self, vote: Witness) -> None:
        key = {"context_id": self.setup.id, "rank": vote.rank}
        with self.cutter.database.writing() as connection:
            confirm(connection, find_domain(connection, self.domain.id, lock=True), self.setup)
            connection.execute(votes.delete().filter_by(**key))
            connection.execute(votes.insert(), key | {"sketch": vote.sketch})
