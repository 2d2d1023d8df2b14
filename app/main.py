"""The application: every router, and what runs beside them."""

import asyncio
import pkgutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from importlib.util import find_spec

import torch
from fastapi import APIRouter, FastAPI

import app as resources
from app.assistant.server import AssistantServer
from app.domains.store import create_presets
from app.examples import EXAMPLES
from app.http.authentication import Keys
from app.http.limits import RateLimit
from app.http.observer import Observer
from app.http.openapi import complete_openapi
from app.http.problems import handle_problems
from app.models.library import Library
from app.services import Services
from app.skill.service import render_dropped_answers
from app.sweeper import keep_sweeping
from app.trials.readers import Readers
from app.webhooks.delivery import Courier

_BUSIEST = ("skill", "trials", "jobs")  # routes are tried in order


def _routers() -> Iterator[APIRouter]:
    """Those in each folder's endpoints.py."""
    folders = [module.name for module in pkgutil.iter_modules(resources.__path__) if module.ispkg]
    for name in (f"app.{folder}.endpoints" for folder in dict.fromkeys([*_BUSIEST, *folders])):
        if find_spec(name):
            yield from (part for part in vars(import_module(name)).values() if isinstance(part, APIRouter))


def create_app(services: Services) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        torch.set_num_threads(1)  # a request's work is too small to share, and workers need the cores
        settings, database = services.settings, services.database
        readers = Readers(settings.large_readers)
        services.add(Keys(settings, database), RateLimit(settings.rate_limit), Library(database), readers)
        readers.warm()
        create_presets(database)
        render_dropped_answers(database, services.part(Library))
        upkeep = asyncio.gather(keep_sweeping(database, settings), Courier(database, settings).run())
        async with assistant.running():
            yield
        upkeep.cancel()
        with suppress(asyncio.CancelledError):
            await upkeep
        readers.close()
        await database.close()

    app = FastAPI(
        title="Subskill",
        summary="How good a person is, at what, how sure that is, and what improving one thing would gain.",
        version="1",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.services = services
    app.add_middleware(Observer)
    handle_problems(app)
    complete_openapi(app, EXAMPLES)
    for router in _routers():
        app.include_router(router)
    assistant = AssistantServer(app)
    return app
