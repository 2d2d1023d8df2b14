"""What a key that is limited to some participants may call. Whatever is not listed here is refused."""

from collections.abc import Iterable, Iterator

from app.http.caller import Caller

# By operation id. These answer about the participant in their path.
_OWN = {
    *("get_participant", "get_skill", "get_prediction", "get_recommendations", "create_counterfactual"),
    *("get_history", "get_change", "compare_trial", "get_debrief", "get_brief"),
    *("add_lesson", "list_lessons", "delete_lesson"),
    *("upload_trials", "list_uploads", "update_upload", "delete_upload"),
    *("list_trials", "get_trial", "update_trial", "delete_trial"),
    *("add_drill_results", "list_drill_results", "delete_drill_results"),
}
# These ask who is calling, and leave everyone else out of the answer.
_FILTERED = {
    *("get_current_key", "list_domains", "get_domain", "list_contexts", "get_context", "list_participants"),
    *("list_models", "get_current_model", "get_model", "list_jobs", "list_events"),
    "read_index",
}
OPEN = frozenset(_OWN | _FILTERED)

# Parameters and fields, at any depth, whose value is a participant.
NAMING = frozenset({"participant", "other", "donor"})


def require_own(caller: Caller, fields: Iterable[tuple[str, object]]) -> None:
    for participant in _named(fields):
        caller.require_participant(participant)


def _named(fields: Iterable[tuple[str, object]]) -> Iterator[str]:
    for name, value in fields:
        if isinstance(value, dict):
            yield from _named(value.items())
        elif isinstance(value, list):
            yield from _named((name, item) for item in value)
        elif isinstance(value, str) and name in NAMING:
            yield value
