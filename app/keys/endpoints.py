"""The endpoints that create, list and revoke API keys."""

from sqlalchemy import select

from app.errors import NotFoundError
from app.http.access import ADMIN, Authenticated, Caller, Service, digest_of, guarded_router
from app.http.messages import Page, Paging, RowId, read_page
from app.keys.schemas import Key, KeyRequest, NewKey
from app.keys.service import revoke
from app.settings import new_secret
from app.storage.tables import keys

router = guarded_router("/v1/keys", "keys")


@router.get("/current")
async def get_current_key(caller: Authenticated) -> Caller:
    """Describe the key that this request carries: its scope, domains, participants and expiry."""
    return caller


@router.post("", status_code=201)
def create_key(body: KeyRequest, caller: Authenticated, services: Service) -> NewKey:
    """Create an API key. Only a key that is not limited to some domains may manage keys."""
    caller.require_all_domains()
    secret = new_secret()
    with services.database.writing() as connection:
        insert = keys.insert().values(digest=digest_of(secret), **body.model_dump())
        return NewKey(key=secret, **connection.execute(insert.returning(keys)).one()._asdict())


@router.get("", openapi_extra=ADMIN)
def list_keys(page: Paging, caller: Authenticated, services: Service) -> Page[Key]:
    """List every API key, including revoked ones, without their secrets."""
    caller.require_all_domains()
    with services.database.reading() as connection:
        rows, cursor = read_page(connection, select(keys), page, keys.c.id)
    return Page(items=[Key(**row._asdict()) for row in rows], next=cursor)


@router.delete("/{key:not_current}", status_code=204)
def revoke_key(key: RowId, caller: Authenticated, services: Service) -> None:
    """Revoke an API key permanently."""
    caller.require_all_domains()
    with services.database.writing() as connection:
        if not revoke(connection, key):
            raise NotFoundError(f"There is no key {key}: GET /v1/keys lists them.")
