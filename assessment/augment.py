"""The paper's augmentation for small cohorts (section 4.2): time warping, noise, scaling and the offset
between contexts. The synthetic people that it makes are for training only."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy.ndimage import gaussian_filter1d

from assessment.records import Context, Person, TrialRecord
from sports.catalogue import sport_of
from sports.spec import TIME, DomainSpec
from sports.trial import Array, Channels

# Standard deviations. The first two last through a synthetic person's trials, and the rest are drawn anew.
TEMPO = 0.04
SCALE = 0.04
WARP = 0.03  # of the pace at any one moment
NOISE = 0.015  # of a channel's range
SMOOTHNESS = 0.05  # of the axis: how long warping and noise take to change

Offsets = dict[tuple[int, int], Channels]


def synthetic_people(
    spec: DomainSpec, contexts: Sequence[Context], people: Sequence[Person], count: int, seed: int
) -> list[Person]:
    """Variations on `people`, each in turn, and on nobody else: pass only those that a model may train on.

    Their trials have negative ids, and only the metrics that can be measured again from the changed motion.
    Only a preset whose channels are the speeds of a chain gives any: other metrics would not follow a change.
    """
    if not (spec.preset and spec.display.sequence):
        return []
    axes = {context.key: np.array(context.layout.axis.values) for context in contexts}
    parents = [found for person in people if (found := _by_context(person, axes, spec.window))]
    if not parents:
        return []
    random = np.random.default_rng(seed)
    offsets = _offsets(parents, axes)
    order = random.permutation(len(parents))
    measure = sport_of(spec).measure
    synthetic = []
    last_id = 0
    for number in range(count):
        tempo = random.lognormal(0, TEMPO)
        scales = {name: random.lognormal(0, SCALE) for name in spec.channels}
        trials = []
        for source, context, aligned in _in_every_context(parents[order[number % len(parents)]], offsets):
            varied = _varied(spec, axes[context], aligned, tempo, scales, random)
            last_id -= 1
            metrics = measure(varied | {TIME: axes[context]})
            trials.append(TrialRecord(last_id, context, source.recorded_at, varied, metrics))
        synthetic.append(Person(f"synthetic {number + 1}", sorted(trials, key=lambda t: t.recorded_at)))
    return synthetic


def _by_context(person: Person, axes: dict[int, Array], window: int) -> dict[int, list[TrialRecord]]:
    found = defaultdict(list)
    for trial in person.trials:
        if trial.context in axes:
            found[trial.context].append(trial)
    return {context: trials[-window:] for context, trials in found.items()}


def _offsets(parents: list[dict[int, list[TrialRecord]]], axes: dict[int, Array]) -> Offsets:
    """How a trial changes from one context to another, over the people who have trials in both."""
    changes = defaultdict(list)
    for parent in parents:
        means = {context: _mean([trial.aligned for trial in trials]) for context, trials in parent.items()}
        for (start, before), (end, after) in permutations(means.items(), 2):
            if np.array_equal(axes[start], axes[end]):
                changes[start, end].append({n: after[n] - before[n] for n in before if n in after})
    return {pair: _mean(each) for pair, each in changes.items()}


def _mean(trials: list[Channels]) -> Channels:
    names = dict.fromkeys(name for trial in trials for name in trial)
    stacks = {name: np.ma.masked_invalid([t[name] for t in trials if name in t]) for name in names}
    return {name: stack.mean(axis=0).filled(np.nan) for name, stack in stacks.items()}


def _in_every_context(
    parent: dict[int, list[TrialRecord]], offsets: Offsets
) -> list[tuple[TrialRecord, int, Channels]]:
    """A person's own trials, and copies moved into each context that they lack."""
    found = [(trial, context, trial.aligned) for context, trials in parent.items() for trial in trials]
    moves = {end: start for start, end in offsets if start in parent and end not in parent}
    for end, start in moves.items():
        offset = offsets[start, end]
        for trial in parent[start]:
            found.append((trial, end, {n: v + offset[n] for n, v in trial.aligned.items() if n in offset}))
    return found


def _varied(
    spec: DomainSpec,
    axis: Array,
    aligned: Channels,
    tempo: float,
    scales: dict[str, float],
    random: np.random.Generator,
) -> Channels:
    def drift() -> Array:
        values = gaussian_filter1d(random.standard_normal(len(axis)), SMOOTHNESS * len(axis))
        return np.asarray(values / np.sqrt(np.mean(values**2)))

    pace = tempo * np.exp(WARP * drift())
    warped = np.cumsum(pace) * (axis[1] - axis[0])
    warped -= np.interp(0, axis, warped)  # the event that trials are aligned on stays where it is
    varied = {}
    for name, values in aligned.items():
        seen = values[np.isfinite(values)]
        noise = NOISE * (np.ptp(seen) if len(seen) else 0) * drift()
        # The channels are speeds, so going through the same movement sooner raises them.
        changed = scales[name] * pace * np.interp(warped, axis, values) + noise
        varied[name] = np.clip(changed, spec.channels[name].minimum, spec.channels[name].maximum)
    return varied
