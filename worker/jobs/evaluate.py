"""The `evaluate` job: compares methods on a domain's held-out participants. It changes no model."""

from app.domains.service import find_domain
from app.models.service import files_of
from app.storage.tables import participants
from app.trials.courses import load_contexts
from app.trials.store import load_people
from assessment.evaluation.measures import evaluate
from assessment.evaluation.results import EvaluationSettings
from worker.runner import JobAttempt, Store


def run(job: JobAttempt) -> Store:
    with job.database.reading() as connection:
        spec = find_domain(connection, job.row.domain_id).spec
        contexts = load_contexts(connection, job.row.domain_id)
        everyone = load_people(connection, participants.c.domain_id == job.row.domain_id)
    people = {who: person for who, person in everyone.items() if person.trials}
    named = {
        field: {people[who].name: value for who, value in job.row.params[field] if who in people}
        for field in ("groups", "ratings")
    }
    settings = EvaluationSettings(**job.row.params | named)
    evaluation = evaluate(spec, contexts, list(people.values()), settings, job.progress)
    result = {"evaluation": evaluation.model_dump(), "files": list(files_of(evaluation))}
    return lambda *_: result
