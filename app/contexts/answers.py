from sqlalchemy import Connection, distinct, exists, func, select

from app.contexts.evidence import unsettled_courses
from app.contexts.schemas import ContextAnswer
from app.contexts.store import find_context
from app.domains.store import Domain
from app.storage.tables.cohort import contexts, trials
from app.storage.tables.models import bases, models
from sports.spec import DISTANCE


def describe_context(connection: Connection, domain: Domain, name: str) -> ContextAnswer:
    context_id, setup = find_context(connection, domain, name)
    counted = select(func.count(distinct(trials.c.participant_id)), func.count())
    people, count = connection.execute(
        counted.where(trials.c.context_id == context_id, trials.c.counts)
    ).one()
    current = select(models.c.id).filter_by(domain_id=domain.id, version=domain.current_version)
    modelled = exists().where(bases.c.layout_id == setup.layout_id, bases.c.model_id.in_(current))
    layout, settings = setup.layout, setup.course.settings
    found_length = layout.axis.values[-1] if layout and domain.spec.axis == DISTANCE else None
    return ContextAnswer(
        id=name,
        created_at=connection.execute(select(contexts.c.created_at).filter_by(id=context_id)).scalar_one(),
        vehicle=setup.equipment,
        course=setup.course.name,
        settings=settings,
        start_line=settings.start_line or (layout.start_line if layout else None),
        finish_line=settings.finish_line or (layout.finish_line if layout else None),
        length=settings.length or found_length,
        segments=layout.segments if layout else [],
        fixed_segments=bool(layout and layout.fixed_segments),
        settled=not unsettled_courses(connection, domain, setup.course.name),
        participants=people,
        trials=count,
        modelled=connection.execute(select(modelled)).scalar_one(),
        axis=layout.axis if layout else None,
        outline=layout.outline if layout else None,
    )
