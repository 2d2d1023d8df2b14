from app.http.fields import Slug
from app.http.pages import Page, Paging, read_page
from app.http.routes import PARTICIPANT, Service, guarded_router
from app.participants.store import find_participant
from app.storage.tables.cohort import uploads
from app.uploads.schemas import Upload
from app.uploads.store import LISTED_UPLOADS

router = guarded_router(PARTICIPANT + "/uploads", "trials")


@router.get("")
def list_uploads(domain: Slug, participant: Slug, page: Paging, services: Service) -> Page[Upload]:
    """The files that are kept for this person, in order of arrival."""
    with services.database.reading() as connection:
        _, person = find_participant(connection, domain, participant)
        theirs = LISTED_UPLOADS.where(uploads.c.participant_id == person)
        rows, cursor = read_page(connection, theirs, page, uploads.c.id)
    return Page(items=[Upload(**row._asdict()) for row in rows], next=cursor)
