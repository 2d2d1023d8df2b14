"""Making a course's layout from its uploads' sketches, so that the order of their arrival does not matter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection, select

from app.contexts.evidence import first_ranks
from app.contexts.store import Course, Setup
from app.storage.arrays import unpack_sketch
from app.storage.database import Record
from app.storage.tables.cohort import trials, uploads
from app.uploads.cutter import Cutter
from app.uploads.store import UPLOADS
from sports.catalogue import sport_of
from sports.errors import InputError
from sports.layout import SURVEYED
from sports.spec import DomainSpec


@dataclass(frozen=True)
class RankedSketch:
    rank: str
    sketch: bytes
    upload_id: int | None = None  # None for an upload that is not stored


def sketch_upload(cutter: Cutter, spec: DomainSpec, course: Course, upload: Record) -> RankedSketch | None:
    try:
        cut = cutter.cut_kept(upload, spec, replace(course, layout=None))
    except InputError:
        return None
    return RankedSketch(cut.rank, cut.sketch, upload.id) if cut.rank and cut.sketch else None


def kept_sketches(cutter: Cutter, setups: Sequence[Setup]) -> list[RankedSketch]:
    """Those that a survey uses. An upload is sketched when it is first among them. One from 0.1.0 has no
    rank until it has been."""
    ids = [setup.id for setup in setups]
    while True:
        with cutter.database.reading() as connection:
            first = uploads.c.rank.in_(first_ranks(connection, ids))
            theirs = uploads.c.context_id.in_(ids)
            lacking = UPLOADS.where(theirs, first | uploads.c.rank.is_(None), uploads.c.sketch.is_(None))
            unsketched = connection.execute(lacking).all()
            rows = connection.execute(select(*uploads.c["rank", "sketch", "id"]).where(theirs, first)).all()
        if not unsketched:
            return [RankedSketch(*row) for row in rows]
        for upload in unsketched:
            found = sketch_upload(cutter, setups[0].spec, setups[0].course, upload)
            values = {"rank": found.rank, "sketch": found.sketch} if found else {"rank": None, "sketch": b""}
            unchanged = uploads.update().filter_by(id=upload.id, digest=upload.digest, sketch=None)
            with cutter.database.writing() as connection:
                connection.execute(unchanged.filter_by(context_id=upload.context_id), values)


def resurvey(cutter: Cutter, spec: DomainSpec, course: Course, sketches: Sequence[RankedSketch]) -> Course:
    """The course as they show it. It keeps its origin only if the layout comes out the same."""
    by_rank = {each.rank: each.sketch for each in sketches}
    ranks = sorted(by_rank)[:SURVEYED]
    chosen = [unpack_sketch(by_rank[rank]) for rank in ranks]
    layout = cutter.run(partial(sport_of(spec).survey, chosen, spec, course.settings, course.layout))
    if course.layout and course.layout.fixed_segments:
        layout = sport_of(spec).carry_segments(course.layout, layout) or layout
    with cutter.database.reading() as connection:
        sources = _owners(connection, [each.upload_id for each in sketches if each.rank in ranks])
    origin = course.origin if layout == course.layout else None
    return Course(course.name, course.settings, layout, origin, sources, ranks, ranks)


def agree(spec: DomainSpec, held: Course, surveyed: Course) -> bool:
    return bool(held.layout and surveyed.layout and sport_of(spec).agree(held.layout, surveyed.layout))


def _owners(connection: Connection, upload_ids: list[int | None]) -> list[int]:
    senders = select(uploads.c.participant_id).where(uploads.c.id.in_(upload_ids))
    performers = select(trials.c.participant_id).where(trials.c.upload_id.in_(upload_ids))
    return sorted(connection.scalars(senders.union(performers)))
