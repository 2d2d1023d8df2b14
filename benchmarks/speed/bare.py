"""The yardstick for reads: one indexed SQLAlchemy read, in the fastest form that the stack has (async Core,
no transaction), with no key, log or metrics. `python -m benchmarks.speed.bare PORT`"""

import sys

import uvicorn
from fastapi import FastAPI
from sqlalchemy import bindparam, select
from sqlalchemy.ext.asyncio import create_async_engine

from app.settings import Settings
from app.storage.tables import participants

_NAME = select(participants.c.name).where(participants.c.id == bindparam("id"))

engine = create_async_engine(
    Settings().database, isolation_level="AUTOCOMMIT", pool_size=8, max_overflow=0, pool_reset_on_return=None
)
app = FastAPI()


@app.get("/{person}")
async def get_name(person: int) -> dict[str, str]:
    async with engine.connect() as connection:
        return {"name": (await connection.execute(_NAME, {"id": person})).scalar_one()}


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
