"""Defines `Model`, one trained version: its weights, the spec it was trained under, and its score scales.

`assessment.training` makes one, the database stores it as bytes, and every fit and answer reads it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from math import inf
from threading import Lock

import numpy as np
import safetensors.torch
import torch
from cachetools import LRUCache
from pydantic import BaseModel

from assessment.arrays import DAY, Columns
from assessment.records import Context, NotReadyError, Person
from models.cohort import Cohort
from models.format1 import StoredModel
from models.paper.model import PAPER
from models.recipe import Extensible, Recipe, State, Trained, unpack
from models.sail.conditions import DayEffect
from models.sail.model import SAIL, Sail
from sports.catalogue import PRESETS
from sports.signals import Array
from sports.spec import DomainSpec

RECIPES: dict[str, Recipe] = {"default": SAIL, "paper": PAPER}
"""The ways of training SAIL, by the name that users give."""
FORMAT = 3
ADDITION, DAY_EFFECT = "addition", "day_effect"
INSTANT = timedelta(microseconds=1)
STAGES_KEPT = 4
"""How many sets of weights, each with different added bases, are cached for requests about past dates."""
_LOADING = Lock()
MIN_PEOPLE_IN_CONTEXT = 4
"""The minimum number of training participants in a context for an evaluation to use that context."""
MIN_PEOPLE_TO_SHARE = 3
"""The minimum number of participants behind a context's bases or layout for it to be exported.

With fewer, the exported data would be too close to one person's own trials.
"""
RETRAIN = "Train a new model to have conditions, weak places, time and new contexts allowed for."


class Scales(BaseModel):
    """The linear maps from latent skill to subskill scores and the percentile, set by reference trials."""

    weak_ends: list[float]  # the latent level that scores 0 in each subskill. `strong_ends` score 100
    strong_ends: list[float]
    direction: list[float]  # direction @ latent + origin is the position: the unclamped percentile
    origin: float
    no_percentile: str | None  # if the references do not differ, the message that says so
    positions: list[float]  # the 0th to 100th percentiles of the training cohort's positions
    group_positions: dict[str, list[float]] = {}  # the same for each group, where there are several


class Calibration(BaseModel):
    """Corrections to a model's uncertainty, estimated from participants who were held out of training.

    They widen its intervals, and decide which subskills trials measure reliably. A score for any other
    subskill is reported as `observed` only if the person has a drill result for it.
    """

    widening: list[float]  # the factor on each subskill's interval, and then on the percentile's
    reliable: list[bool]  # for each subskill, whether its score from trials has test-retest reliability
    reach: float  # standard deviations that hold 90% of later trials
    usual_misfit: float
    unusual_misfit: float


class Groups(BaseModel):
    """Maps each context to its group: the contexts linked to it by shared participants or drill results.

    Participants' scores can be compared only within one group.
    """

    of_context: dict[int, str] = {}
    drilled: str | None = None  # the group that participants with drill results belong to


class About(BaseModel):
    """The metadata that is stored with a model's weights."""

    format: int = FORMAT
    spec: DomainSpec
    recipe: str
    seed: int
    scales: Scales
    calibration: Calibration
    groups: Groups = Groups()
    trained_until: float = 0  # the timestamp of the last training trial


class Addition(BaseModel):
    """Metadata of one build (stage) of the bases for a context that was added after the model's training."""

    key: int
    built_at: float  # the timestamp of the last trial that the bases were built from
    group: str | None = None
    staged: bool = False  # false as stored by 0.1.0 and 0.2.0, whose single build serves every date


@dataclass(frozen=True)
class AddedBases:
    addition: Addition
    state: State


@dataclass(frozen=True)
class ModelIdentity:
    """A cache key that two loaded models share only if they give the same answers."""

    now: float
    ids: tuple[int, ...]
    parts: tuple[object, ...] = field(compare=False)  # which never change. Holding them reserves their ids


@dataclass(frozen=True)
class Model:
    """A trained model version, which never changes, with the day effects and bases learned after training."""

    about: About
    frozen: Trained
    recipe: Recipe
    stages: Mapping[tuple[int, float], AddedBases] = field(default_factory=dict)  # by context and time
    day_effects: Mapping[int, Mapping[int, DayEffect]] = field(default_factory=dict)  # by context and day
    now: float = inf  # only what was known by this timestamp is used
    _loaded: LRUCache[frozenset[tuple[int, float]], Trained] = field(
        default_factory=lambda: LRUCache(STAGES_KEPT), compare=False, repr=False
    )

    @cached_property
    def additions(self) -> dict[int, Addition]:
        """The latest build of bases, as of `now`, for each context that was added after training."""
        known = (part.addition for _, part in sorted(self.stages.items()))
        return {a.key: a for a in known if a.built_at <= self.now or not a.staged}

    @cached_property
    def trained(self) -> Trained:
        """The weights used for answers: the frozen weights plus the added bases and the day effects."""
        trained = self.frozen
        if stages := frozenset((key, addition.built_at) for key, addition in self.additions.items()):
            with _LOADING:
                if stages not in self._loaded:
                    added = {name: value for s in stages for name, value in self.stages[s].state.items()}
                    self._loaded[stages] = self.recipe.load(self.frozen.state() | added)
                trained = self._loaded[stages]
        if self.day_effects and isinstance(trained, Sail):
            return trained.with_day_effects(self.day_effects, self.now / DAY)
        return trained

    @cached_property
    def identity(self) -> ModelIdentity:
        """A cache key for the weights, bases and day effects used as of `now`. Later days do not alter it."""
        stages = (self.stages[key, added.built_at] for key, added in self.additions.items())
        days = (
            each for own in self.day_effects.values() for day, each in own.items() if day * DAY <= self.now
        )
        parts = self.frozen, *stages, *days
        return ModelIdentity(self.now, tuple(map(id, parts)), parts)

    def as_of(self, moment: datetime | None) -> "Model":
        """Return the model with only what was learned from trials recorded by `moment`, if one is given."""
        if moment is None or moment.timestamp() >= min(self.now, self.last_learned):
            return self
        return replace(self, now=moment.timestamp())

    @cached_property
    def last_learned(self) -> float:
        """The timestamp of the latest added bases or day effect. `as_of` a later time changes nothing."""
        days = [(max(days) + 1) * DAY for days in self.day_effects.values()]
        return max([*days, *(built_at for _, built_at in self.stages)], default=-inf)

    def without_added_contexts(self) -> "Model":
        return replace(self, stages={})

    def trained_on(self, key: int) -> bool:
        return self.frozen.has_context(key)

    @property
    def spec(self) -> DomainSpec:
        return self.about.spec

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.spec)

    @cached_property
    def readout(self) -> tuple[Array, Array]:
        """The matrix [K + 1, L] and offsets from a latent vector to K scores and the unclamped percentile."""
        scales = self.about.scales
        per_level = 100 / (np.array(scales.strong_ends) - scales.weak_ends)
        rows = np.vstack([per_level[:, None] * self.trained.space.levels.numpy(), scales.direction])
        return rows, np.r_[-per_level * scales.weak_ends, scales.origin]

    @property
    def dimensions(self) -> list[str]:
        width = self.trained.space.embedding.shape[1]
        return [f"{subskill}_{index}" for subskill in self.spec.subskills for index in range(width)]

    @cached_property
    def sail(self) -> Sail | None:
        """The weights as a `Sail` model, or None if they are of another recipe or an old format.

        Only a `Sail` model accounts for conditions, day effects and a participant's own habits in a context.
        """
        return self.trained if isinstance(self.trained, Sail) else None

    @cached_property
    def extensible(self) -> Extensible | None:
        return self.trained if isinstance(self.trained, Extensible) else None

    def cohort(self, people: Sequence[Person], contexts: Sequence[Context] = ()) -> Cohort:
        return self.columns.cohort(people, self.trained.space.drill_range.numpy(), contexts)

    def has_context(self, key: int) -> bool:
        return self.trained.has_context(key)

    def group(self, key: int) -> str | None:
        return self.additions[key].group if key in self.additions else self.about.groups.of_context.get(key)

    @property
    def awaited(self) -> str:
        """A sentence that tells the user when a context without bases will get them."""
        if not self.extensible:
            return RETRAIN
        people = self.recipe.min_participants
        return (
            f"They are built once {people} participants have trials there."
            if people > 1
            else "A job is building them."
        )

    def require(self, context: Context) -> None:
        if not self.has_context(context.key):
            raise NotReadyError(f"This model has no bases for the context {context.name} yet. {self.awaited}")

    def to_bytes(self) -> bytes:
        return safetensors.torch.save({"about": as_tensor(self.about), **self.trained.state()})

    @staticmethod
    def from_bytes(blob: bytes, added: Sequence[bytes] = ()) -> "Model":
        state = safetensors.torch.load(blob)
        about = About.model_validate_json(state.pop("about").numpy().tobytes())
        if about.format > FORMAT:
            raise NotReadyError(f"This model is in format {about.format}, from a later release: upgrade.")
        recipe = RECIPES[about.recipe]
        if about.format == 1:
            about.spec = _with_relations(about.spec)
            recipe = replace(recipe, load=StoredModel) if about.recipe == "default" else recipe
        if about.spec.preset in PRESETS and not about.spec.facts:  # it was trained before specs set steps
            about.spec = about.spec.model_copy(update={"facts": PRESETS[about.spec.preset].spec.facts})
        return Model(about, recipe.load(state), recipe).extended(*added)

    def extended(self, *added: bytes) -> "Model":
        """Return a copy of the model with these serialised extensions (added bases or day effects) applied.

        Their order does not matter. A row of any other kind is from release 0.2.0, which stored the
        conditions seen in a trained context separately, and is merged into the frozen weights.
        """
        stages, days, records = dict(self.stages), dict(self.day_effects), dict[str, torch.Tensor]()
        for state in map(safetensors.torch.load, added):
            if DAY_EFFECT in state:
                key, day = state[DAY_EFFECT].tolist()
                days[key] = {**days.get(key, {}), day: unpack(DayEffect, DAY_EFFECT, state)}
            elif addition := _pop_addition(state):
                stages[addition.key, addition.built_at] = AddedBases(addition, state)
            else:
                records |= state
        frozen = self.recipe.load(self.frozen.state() | records) if records else self.frozen
        same_bases = not records and all(self.stages.get(stage) is part for stage, part in stages.items())
        loaded = self._loaded if same_bases else LRUCache(STAGES_KEPT)
        return replace(self, frozen=frozen, stages=stages, day_effects=days, _loaded=loaded)

    def shareable(self, key: int) -> bool:
        """Return whether a context's bases come from enough people to be exported."""
        return self.has_context(key) and (not self.sail or self.sail.participants(key) >= MIN_PEOPLE_TO_SHARE)

    def rekeyed(self, keys: Mapping[int, int], names: Mapping[int, str] | None = None) -> "Model":
        """Return a copy of the model that has only the contexts in `keys`, renumbered by that old-to-new map.

        It is used for export and import. Added contexts become part of the frozen weights. If the contexts'
        `names` are given, each group is renamed after a context that is kept, so that no other name is
        revealed.
        """
        state = {}
        for name, value in self.trained.state().items():
            if not (local := re.fullmatch(r"(context|bases)\.(\d+)(\..+)", name)):
                state[name] = value
            elif int(local[2]) in keys:
                state[f"{local[1]}.{keys[int(local[2])]}{local[3]}"] = value
        members = {old: group for old in keys if (group := self.group(old))}
        renamed = {
            group: min(names[old] for old in members if members[old] == group) if names else group
            for group in members.values()
        }
        about, ranks = self.about.model_copy(deep=True), self.about.scales.group_positions
        of_context = {keys[old]: renamed[group] for old, group in members.items()}
        about.groups = Groups(of_context=of_context, drilled=renamed.get(about.groups.drilled or ""))
        about.scales.group_positions = {renamed[group]: ranks[group] for group in renamed if group in ranks}
        return Model(about, self.recipe.load(state), self.recipe)


def as_tensor(part: BaseModel) -> torch.Tensor:
    return torch.frombuffer(bytearray(part.model_dump_json().encode()), dtype=torch.uint8)


def _pop_addition(state: State) -> Addition | None:
    if ADDITION in state:
        return Addition.model_validate_json(state.pop(ADDITION).numpy().tobytes())
    if "built_at" in state:  # format 1
        key, moment = state.pop("built_at").tolist()
        return Addition(key=key, built_at=moment)
    return None


def _with_relations(spec: DomainSpec) -> DomainSpec:
    """Return a format 1 model's spec, with the fields added since then copied from the current preset."""
    if spec.preset not in PRESETS:
        return spec
    preset, stated = PRESETS[spec.preset].spec, spec.model_dump()
    for part, names in (("channels", {"rate_of", "opposes"}), ("metrics", {"channel", "statistic"})):
        for name in stated[part].keys() & getattr(preset, part).keys():
            stated[part][name] |= getattr(preset, part)[name].model_dump(include=names)
    return DomainSpec.model_validate(stated | {"display": preset.display})
