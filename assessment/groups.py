"""Which contexts can be compared: those that shared people or drill results link."""

from collections.abc import Iterable, Sequence

import numpy as np

from assessment.arrays import Columns
from assessment.model import Groups, Model
from assessment.records import Context, Person
from models.recipe import Trained
from models.sail.model import Sail


def find_groups(
    trained: Trained, columns: Columns, contexts: Sequence[Context], people: Sequence[Person]
) -> Groups:
    """A group takes the name of its first context in the alphabet."""
    names = {context.name: context.key for context in contexts if trained.has_context(context.key)}
    links: dict[str | None, set[int]] = {
        None: set()
    }  # the contexts of each person, and of everyone with drills
    for person in people:
        links.setdefault(person.name, set()).update(trial.context for trial in person.trials)
        if _is_drilled(trained, columns, person):
            links[None] |= links[person.name]
    if isinstance(trained, Sail) and trained.contexts_are_alike():
        links[None] = set(names.values())
    members = {key: {key} for key in names.values()}
    for linked in links.values():
        if len({id(members[key]) for key in linked}) > 1:
            joined = set().union(*(members[key] for key in linked))
            members.update(dict.fromkeys(joined, joined))
    of_context: dict[int, str] = {}
    for name, key in sorted(names.items(), reverse=True):
        of_context.update(dict.fromkeys(members[key], name))
    groups = {of_context[key] for key in links[None] or of_context}
    return Groups(
        of_context=dict(sorted(of_context.items())), drilled=groups.pop() if len(groups) == 1 else None
    )


def group_for(model: Model, context: Context, founders: Iterable[Person]) -> str | None:
    """Return the group of a context that came after training, from its founders' trials in trained ones."""
    if not model.about.groups.of_context:
        return None
    votes: list[str | None] = []
    for person in founders:
        votes += {model.group(trial.context) for trial in person.trials if model.trained_on(trial.context)}
        if _is_drilled(model.trained, model.columns, person) or (
            model.situated and model.situated.contexts_are_alike()
        ):
            votes.append(model.about.groups.drilled)
    named = sorted(vote for vote in votes if vote)
    return max(named, key=named.count, default=context.name)


def _is_drilled(trained: Trained, columns: Columns, person: Person) -> bool:
    """Whether they have a result that the model can use, for a subskill that shapes trials."""
    if not person.drills or not isinstance(trained, Sail):  # no other recipe sets contexts' offsets by them
        return False
    low, high = trained.space.drill_range.numpy()
    results = columns.merits([drill.values for drill in person.drills])
    shown = columns.shows[trained.space.visible].any(0).numpy()
    return bool(np.any((low <= results) & (results <= high) & shown))
