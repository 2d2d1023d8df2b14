"""Exposes the service's Celery application to Celery's tools: `celery -A worker.monitor inspect active`."""

from app.services import celery_app
from app.settings import read_settings

settings = read_settings()
if settings.broker_url is None:
    raise SystemExit("Embedded mode has no Celery: set SUBSKILL_BROKER_URL, or see GET /v1/jobs.")
app = celery_app(settings)
