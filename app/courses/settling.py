"""Bringing a course's layout up to date with its uploads."""

from contextlib import suppress
from dataclasses import replace

from app.contexts.evidence import first_ranks
from app.contexts.sharing import put_on_course
from app.contexts.store import confirm, setups_on
from app.courses.recut import Recut
from app.courses.reliance import Reliance, reliance_on
from app.courses.surveying import agree, kept_witnesses, resurvey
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
    is_free = reliance <= (Reliance.EXTENDED if for_training else Reliance.NONE)
    if ranks == course.checked and not (is_free and ranks and ranks != course.surveyed):
        return
    witnesses = kept_witnesses(cutter, setups) if ranks and reliance < Reliance.PINNED else []
    checked = ranks if reliance == Reliance.PINNED else sorted({witness.rank for witness in witnesses})
    settled, recut = replace(course, checked=checked), None
    with suppress(InputError):  # sketches that make no layout leave the present one
        surveyed = resurvey(cutter, domain.spec, course, witnesses) if witnesses else settled
        if surveyed.origin:
            settled = surveyed
        elif is_free or not agree(domain.spec, course, surveyed):
            recut = Recut(setups, surveyed).prepare(cutter)
    with cutter.database.writing() as connection:
        domain = find_domain(connection, domain_id, lock=True)
        is_as_free = reliance_on(connection, domain, setups, job) <= reliance  # a training may have begun
        if recut and is_as_free and 2 * len(recut.failures) <= recut.uploads:
            recut.store(connection, domain)
        elif is_as_free:
            present = [confirm(connection, domain, setup) for setup in setups]
            sources = present[0].course.sources  # the layout is the one that they shaped
            put_on_course(
                connection, domain, present, replace(settled, sources=sources, disowned=course.disowned)
            )
