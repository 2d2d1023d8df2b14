"""Storing another server's model, with its layouts, in one transaction."""

from app.courses.adoption import prepare_layout
from app.domains.specs import spec_conflict
from app.domains.store import Domain, find_domain
from app.errors import ConflictError, ProblemError
from app.events.store import record_event
from app.models.store import add_model
from app.transfer.bundle import Bundle
from app.uploads.cutter import Cutter


def store_model(cutter: Cutter, domain: str, bundle: Bundle) -> int:
    """Returns its version here. Trials that are here already are cut again by its layouts."""
    manifest = bundle.manifest
    with cutter.database.reading() as connection:
        stored = _matching(find_domain(connection, domain), bundle)
    try:
        adoptions = [
            prepare_layout(cutter, stored, context.name, context.course, context.layout, context.settings)
            for context in manifest.contexts
        ]
    except ConflictError as error:
        raise ProblemError(
            f"A context here has the name of one of the model's, on another course. {error}"
        ) from None
    with cutter.database.writing() as connection:
        stored = _matching(find_domain(connection, domain, lock=True), bundle)
        keys = {position: adoption.store(connection, stored) for position, adoption in enumerate(adoptions)}
        _, version = add_model(
            connection,
            stored,
            bundle.model.rekeyed(keys).to_bytes(),
            keys.values(),
            settings=manifest.settings.model_dump(mode="json"),
            report=manifest.report.model_dump(),
            reference_gap=manifest.reference_gap,
        )
        record_event(connection, "model.imported", stored.id, model=version)
    return version


def _matching(domain: Domain, bundle: Bundle) -> Domain:
    if clash := spec_conflict(bundle.model.spec, domain.spec):
        raise ProblemError(
            f"The model is from another kind of domain: {domain.name} differs in {clash}. "
            "Give a domain here the spec of the one that it came from, and import it there."
        )
    return domain
