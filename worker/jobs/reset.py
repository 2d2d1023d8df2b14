"""Survey a context's course anew, by the settings that a caller gave, and cut its kept uploads again."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from app.contexts.store import Course, Setup, find_context, setups_on
from app.courses.recut import Recut, uploads_of
from app.courses.reliance import Reliance, reliance_on
from app.courses.surveying import agree, kept_sketches, resurvey, sketch_upload
from app.domains.store import Domain, find_domain
from app.errors import ProblemError
from app.uploads.cutter import Cutter
from sports.errors import InputError
from sports.layout import ContextSettings
from worker.attempt import Attempt, Store
from worker.jobs.settle import cutter_for

_UNCHANGED = "No upload can be cut that way, so nothing was changed."


def run(job: Attempt) -> Store:
    name, settings = job.row.params["context"], ContextSettings.model_validate(job.row.params["settings"])
    with job.database.reading() as connection:
        domain = find_domain(connection, job.row.domain_id)
        setups = setups_on(connection, domain, find_context(connection, domain, name)[1].course.name)
        reliance = reliance_on(connection, domain, setups)
    cutter, course = cutter_for(job), setups[0].course
    if settings == course.settings and (sketches := kept_sketches(cutter, setups)):
        surveyed = resurvey(cutter, domain.spec, course, sketches)
        stays = reliance > Reliance.LARGE and agree(domain.spec, course, surveyed)
        course = replace(course, checked=surveyed.checked) if stays and not course.disowned else surveyed
    else:
        course = _by_settings(cutter, setups, settings)
    recut = Recut(setups, course).prepare(cutter, job.progress)
    if recut.failures and len(recut.failures) == recut.uploads:
        raise ProblemError(f"{_UNCHANGED} {min(recut.failures.items())[1]}")

    def store(connection: Connection, domain: Domain) -> dict[str, Any]:
        recut.store(connection, domain)
        return {"context": name, "uploads": recut.uploads, "unusable_uploads": sorted(recut.failures)}

    return store


def _by_settings(cutter: Cutter, setups: list[Setup], settings: ContextSettings) -> Course:
    """Sketches depend on the settings, so the kept ones are of no use."""
    spec, held = setups[0].spec, setups[0].course
    with cutter.database.reading() as connection:
        kept = uploads_of(connection, setups)
    # Segments that a caller fixed are places counted from the line.
    same_line = settings.model_copy(update={"length": held.settings.length}) == held.settings
    course = Course(held.name, settings, held.layout if same_line else None)
    if sketches := [found for upload in kept if (found := sketch_upload(cutter, spec, course, upload))]:
        return resurvey(cutter, spec, course, sketches)
    if not kept:
        return held if settings == held.settings else Course(held.name, settings)
    try:  # a sport whose layout no upload shapes has no sketches
        cutter.cut_kept(kept[0], spec, replace(course, layout=None))
    except InputError as error:
        raise ProblemError(f"{_UNCHANGED} {error}") from None
    return replace(held, settings=settings, disowned=False)
