"""Sets a newly trained model's score scales, its expert and novice references, and its groups of contexts.

`assessment.training` calls this after it has trained the weights, and stores the results in `Model.about`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import numpy as np
import scipy
import torch
from scipy.special import fdtri

from assessment.arrays import Columns
from assessment.model import Groups, Model, Scales
from assessment.records import Context, Person, RefusedError
from assessment.reference import EXPERT_SHARE
from assessment.skill import Z90
from models.recipe import Belief, Trained
from models.sail.model import Sail


def find_groups(
    trained: Trained, columns: Columns, contexts: Sequence[Context], people: Sequence[Person]
) -> Groups:
    """Partition the contexts into groups: the connected components under shared participants or drills.

    Each group is named after its alphabetically first context.
    """
    names = {context.name: context.key for context in contexts if trained.has_context(context.key)}
    # The contexts of each participant, and under None the contexts of everyone who has drill results.
    links: dict[str | None, set[int]] = {None: set()}
    for person in people:
        links.setdefault(person.name, set()).update(trial.context for trial in person.trials)
        if _is_drilled(trained, columns, person):
            links[None] |= links[person.name]
    if isinstance(trained, Sail) and trained.contexts_are_alike():
        links[None] = set(names.values())
    node = {names[name]: index for index, name in enumerate(sorted(names))}
    graph = scipy.sparse.lil_array((len(node), len(node)), dtype=bool)
    for linked in links.values():
        for one, other in pairwise(linked):
            graph[node[one], node[other]] = True
    _, components = scipy.sparse.csgraph.connected_components(graph, directed=False)
    first_names: dict[int, str] = {}
    of_context = {
        names[name]: first_names.setdefault(component, name)
        for name, component in zip(sorted(names), components, strict=True)
    }
    groups = {of_context[key] for key in links[None] or of_context}
    return Groups(
        of_context=dict(sorted(of_context.items())), drilled=groups.pop() if len(groups) == 1 else None
    )


def group_for(model: Model, context: Context, founders: Iterable[Person]) -> str | None:
    """Return the group for a context added after training: the commonest among its first participants.

    If none of them is linked to an existing group, the context starts a new group under its own name.
    """
    if not model.about.groups.of_context:
        return None
    votes: list[str | None] = []
    for person in founders:
        votes += {model.group(trial.context) for trial in person.trials if model.trained_on(trial.context)}
        if _is_drilled(model.trained, model.columns, person) or (
            model.sail and model.sail.contexts_are_alike()
        ):
            votes.append(model.about.groups.drilled)
    named = sorted(vote for vote in votes if vote)
    return max(named, key=named.count, default=context.name)


def _is_drilled(trained: Trained, columns: Columns, person: Person) -> bool:
    """Return whether the person has a drill result that links their contexts to other people's."""
    if not person.drills or not isinstance(trained, Sail):  # no other recipe sets contexts' offsets by them
        return False
    low, high = trained.space.drill_range.numpy()
    results = columns.merits([drill.values for drill in person.drills])
    shown = columns.shows[trained.space.visible].any(0).numpy()
    return bool(np.any((low <= results) & (results <= high) & shown))


OUTGROWN = 0.2
"""The previous model's experts (or novices) are replaced once this fraction of the cohort is beyond them.

Only new participants count, by their performance on arrival.
"""
MIN_GAP = 2.0
"""A percentile is given only if the experts lead the novices by more than this many standard errors."""
CHANCE = 0.05
WILD = 5.0
MIN_REPEATS = 6
MIN_RANKED = 4
"""The minimum number of participants in a group for a cohort rank to be given within it."""


@dataclass(frozen=True)
class ReferenceTrials:
    """The ids of the trials that anchor the score scale: the cohort's, the experts' and the novices'.

    They are kept between models, so that a score means the same in each.
    """

    cohort: frozenset[int]
    experts: frozenset[int]
    novices: frozenset[int]
    widened: tuple[str, ...] = ()  # "expert" or "novice", for each end whose references were just replaced
    groups: Mapping[int, str] = field(default_factory=dict)  # each context's group in the previous model

    def linked_since(self, periods: Sequence[Person], now: Groups) -> bool:
        """Return whether these references were chosen in separate groups that have since been linked."""
        ends = self.experts | self.novices
        keys = {t.context for period in periods for t in period.trials if t.id in ends} & self.groups.keys()
        return len({now.of_context.get(key) for key in keys}) < len({self.groups[key] for key in keys})

    @property
    def notes(self) -> list[str]:
        return [
            f"The {end} references were chosen anew, as many who were not compared with the old ones lie "
            "beyond them. Percentiles and scores are on a wider scale than the last model's."
            for end in self.widened
        ]


def performances(
    columns: Columns, periods: Sequence[Person], trained: Trained | None = None
) -> list[list[float]]:
    """Return the performance of each period's trials, in standard deviations above their context's mean.

    If `trained` is of the default recipe, the values are also adjusted for conditions and for the strength of
    the other participants in each context.
    """
    result: list[list[float]] = [[] for _ in periods]
    cohort = columns.cohort(periods)
    net = trained.performances(cohort) if isinstance(trained, Sail) else {}
    for key, trials in cohort.contexts.items():
        rated = ~trials.metrics[:, -1].isnan()
        values, owners = trials.metrics[rated, -1], trials.period[rated]
        weights = 1 / owners.bincount()[owners].double()
        values = values - weights @ values / weights.sum()
        values = values / (weights @ values**2 / weights.sum()).sqrt().clamp_min(1e-12)
        for owner, value in zip(owners.tolist(), (net[key][rated] if net else values).tolist(), strict=True):
            result[owner].append(value)
    return result


def choose(
    periods: Sequence[Person],
    performance: Sequence[Sequence[float]],
    experts: Collection[str],
    novices: Collection[str],
    kept: ReferenceTrials | None,
) -> ReferenceTrials:
    """Choose the trials of the experts and novices who define 100 and 0 on the percentile scale.

    Participants whom the user named are preferred, then the previous model's references (`kept`) if they
    still span the cohort, and otherwise the best and the worst performers.
    """
    names = {period.name for period in periods}
    if unknown := sorted({*experts, *novices} - names):
        raise RefusedError(f"{', '.join(unknown)} cannot be a reference without a usable trial. Name others.")
    if both := sorted({*experts} & {*novices}):
        raise RefusedError(f"{', '.join(both)} cannot be both expert and novice. Name each once.")
    everyone = _ids(periods)
    kept = kept or ReferenceTrials(everyone, frozenset(), frozenset())
    order = sorted(
        (i for i, values in enumerate(performance) if values), key=lambda i: np.median(performance[i])
    )
    count = max(round(EXPERT_SHARE * len(order)), 2)  # at each end
    # Skip a few very poor outliers when choosing novices, or they would compress everyone else's scale.
    if (stragglers := _far_below([np.median(performance[i]) for i in order])) >= count:
        stragglers = 0

    def outgrown(old: frozenset[int], side: int) -> bool:
        """Return whether many newcomers began better than the `old` experts, or worse than the `old` novices.

        `old` holds the ids of the reference trials. `side` is 1 for the experts and -1 for the novices.
        """
        level = [np.median(performance[i]) for i in order if _ids([periods[i]]) & old]
        arrivals = {periods[i].name: np.median(performance[i]) for i in sorted(order, reverse=True)}
        newcomers = [value for name, value in arrivals.items() if name not in left]
        beyond = sum(side * (value - np.mean(level)) > 0 for value in newcomers) if level else 0
        return bool(beyond > OUTGROWN * len(arrivals))

    left = {period.name for period in periods if _ids([period]) & kept.cohort}
    ends, widened = [], []
    for end, side, named, others, old in (
        ("expert", 1, experts, novices, kept.experts),
        ("novice", -1, novices, experts, kept.novices),
    ):
        free = [periods[i] for i in order[::-side] if periods[i].name not in others]
        chosen = _ids(free[stragglers * (side < 0) :][:count])
        if not named and outgrown(old, side):
            old = frozenset()
            widened.append(end)
        ends.append(_ids([p for p in periods if p.name in named]) or old & _ids(free) or chosen)
    cohort = kept.cohort & everyone if len(left) >= 2 * 2 and not widened else everyone
    return ReferenceTrials(cohort, ends[0], ends[1], tuple(widened))


def _far_below(levels: Sequence[float]) -> int:
    """Return how many of the levels lie below Tukey's outer fence."""
    low, high = np.quantile(levels, [0.25, 0.75])
    return int(np.sum(levels < low - 3 * (high - low)))


def set_scales(
    trained: Trained,
    columns: Columns,
    periods: Sequence[Person],
    references: ReferenceTrials,
    groups: Groups,
    alike: bool,
) -> Scales:
    """Return the scales of the scores and the percentile, from fits of the reference trials."""

    @cache
    def fitted_from(ids: frozenset[int]) -> Belief:
        return trained.fit(columns.cohort(_only(periods, ids)))

    cohort, experts, novices = map(fitted_from, (references.cohort, references.experts, references.novices))
    # Posterior means are shrunk, so the cohort's true variance is their variance plus the posterior variance.
    levels = trained.space.levels
    fitted = cohort.mean @ levels.T
    spread = (fitted.var(0) + ((levels @ cohort.covariance.mean(0)) * levels).sum(1)).sqrt()

    direction = trained.direction(experts.mean.mean(0), novices.mean.mean(0))
    (top, top_variance), (bottom, bottom_variance) = (
        _along(direction, group) for group in (experts, novices)
    )
    reason = None
    if alike or top - bottom <= MIN_GAP * (top_variance + bottom_variance) ** 0.5:
        reason = (
            "There is no percentile, as the expert references do not beat the novice ones beyond noise. "
            "Add trials, or people of other levels, and train again with reanchor."
        )
    direction = direction * (0 if reason else 100 / (top - bottom))
    origin = -float(direction @ novices.mean.mean(0))
    latest = [
        p for p, after in zip(periods, [*periods[1:], None], strict=True) if not after or after.name != p.name
    ]
    positions = fitted_from(_ids(latest)).mean @ direction + origin
    member_of = [groups.of_context[period.trials[-1].context] for period in latest]
    percents = torch.linspace(0, 1, 101).double()
    by_group = {
        g: positions[[g == own for own in member_of]].quantile(percents).tolist()
        if member_of.count(g) >= MIN_RANKED
        else []
        for g in sorted({*member_of})
    }
    return Scales(
        weak_ends=(fitted.mean(0) - Z90 * spread).tolist(),
        strong_ends=(fitted.mean(0) + Z90 * spread).tolist(),
        direction=direction.tolist(),
        origin=origin,
        no_percentile=reason,
        positions=positions.quantile(percents).tolist(),
        group_positions=by_group if len({*groups.of_context.values()}) > 1 else {},
    )


def perform_alike(performance: Sequence[Sequence[float]]) -> bool:
    """Return True if an F test finds no significant difference in performance between participants."""
    groups = [np.array(values) for values in performance if values]
    repeats = sum(len(values) - 1 for values in groups)
    if repeats < MIN_REPEATS:
        return False
    # Clip outliers, so that one extreme trial cannot hide real differences.
    distances = np.concatenate([np.abs(own - own.mean()) for own in groups if len(own) > 1])
    reach = WILD * np.median(distances)
    groups = [own.clip(np.median(own) - reach, np.median(own) + reach) for own in groups]
    within = sum(len(own) * own.var() for own in groups) / repeats
    # Each person counts once: those with the most trials may well be alike when the rest are not.
    between = np.var([own.mean() for own in groups], ddof=1) / np.mean([1 / len(own) for own in groups])
    return bool(between <= within * fdtri(len(groups) - 1, repeats, 1 - CHANCE))


def gaps(
    columns: Columns, contexts: Sequence[Context], periods: Sequence[Person], references: ReferenceTrials
) -> dict[str, float]:
    """Return the experts' lead over the novices in median performance, for each context that has both."""
    values: dict[tuple[int, bool], list[float]] = defaultdict(list)
    measure = columns.metrics[-1]
    for period in periods:
        for trial in period.trials:
            if measure in trial.metrics and (
                trial.id in references.experts or trial.id in references.novices
            ):
                values[trial.context, trial.id in references.experts].append(trial.metrics[measure])
    return {
        context.name: float(
            columns.signs[-1] * (np.median(values[context.key, True]) - np.median(values[context.key, False]))
        )
        for context in contexts
        if values[context.key, True] and values[context.key, False]
    }


def _ids(periods: Sequence[Person]) -> frozenset[int]:
    return frozenset(trial.id for period in periods for trial in period.trials)


def _only(periods: Sequence[Person], ids: frozenset[int]) -> list[Person]:
    parts = (Person(p.name, [trial for trial in p.trials if trial.id in ids], p.drills) for p in periods)
    return [part for part in parts if part.trials]


def _along(direction: torch.Tensor, group: Belief) -> tuple[float, float]:
    """Return a group's mean position along `direction`, and the variance of that mean."""
    variance = direction @ group.covariance.mean(0) @ direction / len(group.mean)
    return float(group.mean.mean(0) @ direction), float(variance)
