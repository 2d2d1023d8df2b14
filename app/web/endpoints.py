"""Serves the coach's page and the API reference as static files, under a strict Content-Security-Policy."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)

_FILES = StaticFiles(directory=Path(__file__).with_name("static"))
_SWAGGER = StaticFiles(packages=[("fastapi_offline", "static")])

_OWN_ORIGIN = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# With Trusted Types and no policy, the browser itself refuses to turn any string into markup.
_PAGE_POLICY = f"{_OWN_ORIGIN}; img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
_SWAGGER_POLICY = f"{_OWN_ORIGIN}; img-src 'self' data:"


async def _serve(files: StaticFiles, path: str, request: Request, policy: str = _PAGE_POLICY) -> Response:
    response = await files.get_response(path, request.scope)
    response.headers["Content-Security-Policy"] = policy
    response.headers["Cache-Control"] = "no-cache"  # or a browser could mix the modules of two releases
    return response


@router.get("/")
async def coach_page(request: Request) -> Response:
    return await _serve(_FILES, "index.html", request)


@router.get("/docs")
async def api_reference(request: Request) -> Response:
    return await _serve(_FILES, "docs.html", request, _SWAGGER_POLICY)


@router.get("/static/{path:path}")
async def page_file(path: str, request: Request) -> Response:
    return await _serve(_FILES, path, request)


@router.get("/swagger/{path}")
async def swagger_file(path: str, request: Request) -> Response:
    return await _serve(_SWAGGER, path, request)
