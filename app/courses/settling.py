"""Bringing a course's layout up to date with its uploads."""

from contextlib import suppress
from dataclasses import replace

from app.contexts.evidence import first_ranks
from app.contexts.sharing import put_on_course
from app.contexts.store import Course, require_unchanged, setups_on
from app.courses.recut import Recut
from app.courses.reliance import POLICY, Reliance, Replace, reliance_on
from app.courses.surveying import agree, kept_sketches, resurvey
from app.domains.store import find_domain
from app.uploads.cutter import Cutter
from sports.errors import InputError


def settle(cutter: Cutter, domain_id: int, name: str, job: int, *, for_training: bool = False) -> None:
    """Raises OutdatedError if the course changes meanwhile."""
    with cutter.database.reading() as connection:
        domain = find_domain(connection, domain_id)
        setups = setups_on(connection, domain, name)
        if not setups or setups[0].layout is None:
            return
        course, ranks = setups[0].course, first_ranks(connection, [setup.id for setup in setups])
        reliance = reliance_on(connection, domain, setups, job)
    rule = POLICY[reliance][for_training]
    is_checked = all(setup.course.checked == ranks for setup in setups)
    if is_checked and (not for_training or ranks == course.surveyed or rule == Replace.NEVER):
        return
    settled, recut = replace(course, checked=ranks), None
    if ranks and rule != Replace.NEVER:
        sketches = kept_sketches(cutter, setups)
        settled = replace(course, checked=sorted({sketch.rank for sketch in sketches}))
        with suppress(InputError):  # sketches that make no layout leave the present one
            surveyed = resurvey(cutter, domain.spec, course, sketches) if sketches else settled
            if surveyed.origin:
                settled = replace(settled, surveyed=surveyed.surveyed)
            elif rule == Replace.ALWAYS or not agree(domain.spec, course, surveyed):
                recut = Recut(setups, surveyed).prepare(cutter)
            elif reliance == Reliance.LARGE:
                settled = _with_segments_of(surveyed, settled)
    with cutter.database.writing() as connection:
        domain = find_domain(connection, domain_id, lock=True)
        if reliance_on(connection, domain, setups, job) > reliance:
            return  # a training has begun
        if recut and 2 * len(recut.failures) <= recut.uploads:
            recut.store(connection, domain)
        else:
            present = [require_unchanged(connection, domain, setup) for setup in setups]
            put_on_course(connection, domain, present, replace(settled, sources=present[0].course.sources))


def _with_segments_of(surveyed: Course, held: Course) -> Course:
    """No trial has to be cut again for those."""
    if not held.layout or not surveyed.layout or held.layout.fixed_segments:
        return held
    scale = held.layout.axis.values[-1] / surveyed.layout.axis.values[-1]
    starts = [(segment.name, segment.start * scale) for segment in surveyed.layout.segments]
    return replace(held, layout=held.layout.with_segments(starts, fixed=False), surveyed=surveyed.surveyed)
