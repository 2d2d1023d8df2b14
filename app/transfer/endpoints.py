from typing import Any

from fastapi import Request, Response

from app.domains.store import find_domain
from app.errors import ProblemError
from app.http.fields import Slug, Version
from app.http.limits import body_chunks
from app.http.openapi import response_headers
from app.http.routes import ADMIN, DOMAIN, Authenticated, Service, guarded_router
from app.models.library import Library
from app.models.schemas import ModelAnswer
from app.models.store import describe_model, find_model
from app.transfer.service import MAX_BYTES, Bundle, exported, store_model
from app.trials.readers import Cutter, with_cutter
from sports.errors import TooLargeError

router = guarded_router(DOMAIN + "/models", "models")

_BINARY = "application/octet-stream"
_FILE: dict[str, Any] = {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}


@router.get(
    "/{model:not_current}/export",
    response_class=Response,
    responses={200: _FILE | response_headers("Content-Disposition")},
    openapi_extra=ADMIN,
)
async def export_model(domain: Slug, model: Version, services: Service) -> Response:
    """The model and its contexts' layouts in one file, which names nobody."""

    def work() -> bytes:
        with services.database.reading() as connection:
            found = find_model(connection, find_domain(connection, domain), model)
        loaded = services.part(Library).model(found.id, found.revision)
        with services.database.reading() as connection:
            bundle = exported(connection, find_domain(connection, domain), found, loaded)
        return bundle.to_bytes()

    headers = {"Content-Disposition": f'attachment; filename="model-{model}.subskill"'}
    return Response(await services.compute(work, long=True), 200, headers, _BINARY)


@router.post("/import", status_code=201, openapi_extra={"requestBody": _FILE | {"required": True}})
async def import_model(
    domain: Slug, request: Request, caller: Authenticated, services: Service
) -> ModelAnswer:
    """Add an exported model as the next version. Only the first becomes current by itself."""
    try:
        content = b"".join([chunk async for chunk in body_chunks(request, MAX_BYTES)])
    except TooLargeError:
        raise ProblemError(
            f"The file is over {MAX_BYTES // 2**20} MiB, which no exported model is."
        ) from None
    bundle = await services.compute(lambda: Bundle.from_bytes(content), long=True)

    def work(cutter: Cutter) -> ModelAnswer:
        version = store_model(cutter, domain, bundle)
        with services.database.reading() as connection:
            stored = find_domain(connection, domain)
            return describe_model(connection, stored, find_model(connection, stored, version), caller)

    return await with_cutter(services, work)
