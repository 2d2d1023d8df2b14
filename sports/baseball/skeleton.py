"""The joints that a swing needs, found among a capture's markers."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from sports.errors import InputError
from sports.formats.markers import bvh
from sports.formats.markers.capture import Capture
from sports.trial import Array, ReadOptions, RecognisedColumn
from sports.units import convert

SIDES = ("left", "right")
BAT = "bat"
SUBJECT = "subject"
MARKERS = "markers"

# Each joint's spellings without their side, best first. Markers joined by + are averaged. The side
# stands before or after, or at a *.
SPELLINGS = {
    "hip": "hjcstudy hjc hipjc hipjointcenter hipjointcentre hip upleg upperleg asi+psi asis+psis ias+ips "
    "fwt+bwt waist*front+waist*back asi asis ias gtro gtr ftc trochanter",
    "knee": "kneestudy+mkneestudy kjc kneejc kneejointcenter kneejointcentre kne+mkne kne+knm fle+fme knee "
    "kne fle lek kneeout kneelat latknee lowerleg leg",
    "shoulder": "shoulderstudy sjc shoulderjc shoulderjointcenter shoulderjointcentre sho acromion acr sae "
    "caj shouldertop shoulder upperarm",
    "elbow": "lelbowstudy+melbowstudy ejc elbowjc elbowjointcenter elbowjointcentre elb+melb hle+hme elbow "
    "elb hle lee elbowout elbowlat latelbow forearm",
    "wrist": "lwriststudy+mwriststudy wjc wristjc wristjointcenter wristjointcentre wra+wrb rsp+usp "
    "wristin+wristout wrist wri wra wrb rsp usp wristout hand fin",
}
# An animation skeleton names each joint after the bone below it. On a person these are markers mid-limb.
BONES = {
    "hip": "thigh femur",
    "knee": "shin calf tibia",
    "shoulder": "shldr uparm humerus",
    "elbow": "lowerarm lowarm radius",
}
JOINTS = tuple(f"{side}_{joint}" for joint in SPELLINGS for side in SIDES)
BAT_NAMES = re.compile(r"(?<![a-z])bat(?!ter)|barrel|^marker_?\d+$", re.IGNORECASE)
BAT_REACH = (0.35, 1.1)  # m from the hands
BAT_PLAY = 0.25  # m. A marker whose distance from the hands varies more is not on the bat
THIGH_LENGTH = (0.2, 0.7)  # m, from a small child's to a tall adult's
LIKELY_UNITS = ("m", "cm", "mm", "in")


@dataclass(frozen=True)
class Skeleton:
    time: Array
    joints: dict[str, Array]  # every one of JOINTS, and the bat if there is one: (frames, 3) in metres
    columns: list[RecognisedColumn]
    ignored: list[str]
    notes: list[str]


def skeleton_of(capture: Capture, options: ReadOptions) -> Skeleton:
    markers = {name: path for name, path in capture.markers.items() if np.isfinite(path).any()}
    sources = _sources(list(markers), options.columns, BONES if capture.format == bvh.FORMAT else {})
    joints = {joint: np.mean([markers[name] for name in names], axis=0) for joint, names in sources.items()}
    stated = options.units.get(MARKERS, capture.unit)
    unit = _unit(joints, stated)
    metres = float(convert(np.ones(1), unit, "m")[0])
    if BAT not in joints and (bat := _bat(markers, joints, metres)):
        sources[BAT], joints[BAT] = [bat], markers[bat]
    used = {name for names in sources.values() for name in names}
    return Skeleton(
        capture.time,
        {joint: path * metres for joint, path in joints.items()},
        [
            RecognisedColumn(column=name, channel=joint, unit=unit)
            for joint, names in sources.items()
            for name in names
        ],
        [name for name in capture.markers if name not in used],
        [] if stated else [f"The file states no unit. The thigh's length shows that it is {unit}."],
    )


def _sources(names: list[str], mapping: dict[str, str], more: dict[str, str]) -> dict[str, list[str]]:
    if unknown := sorted(set(mapping) - {*JOINTS, BAT, SUBJECT}):
        raise InputError(
            f"A marker cannot be mapped to {unknown[0]}. Map to {', '.join(JOINTS)}, {BAT} or {SUBJECT}."
        )
    prefix = rf"{re.escape(mapping[SUBJECT].rstrip(':_'))}[:_. ]" if SUBJECT in mapping else ""
    index = _index([name for name in names if re.match(prefix, name)])
    sources = {
        joint: [_named(name.strip(), names, index) for name in text.split("+")]
        for joint, text in mapping.items()
        if joint != SUBJECT
    }
    for joint, spellings in SPELLINGS.items():
        if joint == "shoulder" and ("leftupleg" in index or (more and "leftarm" in index)):
            spellings = "arm"  # in animation skeletons the "shoulder" is the inner end of the collarbone
        stems = [*spellings.split(), *more.get(joint, "").split()]
        found = [[_spelled(spelling, side, index) for side in SIDES] for spelling in stems]
        # Left and right come from like markers where they can, or the line between them is skewed.
        found.sort(key=lambda pair: not all(pair))
        for number, side in enumerate(SIDES):
            matches = next((pair[number] for pair in found if pair[number]), [])
            if matches and f"{side}_{joint}" not in sources:
                sources[f"{side}_{joint}"] = [_only(match) for match in matches]
    if missing := [joint for joint in JOINTS if joint not in sources]:
        listed = ", ".join(f"{j} ({j[0].upper()}{j.split('_')[1].title()})" for j in missing)
        raise InputError(
            f"A swing needs markers that are missing or empty: {listed}. Export them, or if they have other "
            f"names, map each in columns, such as {missing[0]} to its name in the file."
        )
    return sources


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _index(names: list[str]) -> dict[str, list[str]]:
    """Markers by their whole name and, failing that, by what follows a prefix such as `Hitter:`."""
    whole, tails = defaultdict(list), defaultdict(list)
    for name in names:
        whole[_key(name)].append(name)
        parts = re.split(r"[:_. ]+", name)[-5:]
        for tail in {_key("".join(parts[start:])) for start in range(len(parts))}:
            tails[tail].append(name)
    return {**tails, **whole}


def _spelled(spelling: str, side: str, index: dict[str, list[str]]) -> list[list[str]]:
    """The candidates for each marker of a spelling, or nothing if one of them is absent."""
    matches = []
    for stem in spelling.split("+"):
        keys = (side[0] + stem, side + stem, stem + side[0], stem + side, stem.replace("*", side[0]))
        matches.append(next((index[key] for key in keys if key in index and key != stem), []))
    return matches if all(matches) else []


def _named(name: str, names: list[str], index: dict[str, list[str]]) -> str:
    if name in names:
        return name
    if _key(name) not in index:
        raise InputError(
            f"The mapping names the marker {name}, which is missing or empty. Check its spelling."
        )
    return _only(index[_key(name)])


def _only(candidates: list[str]) -> str:
    if len(candidates) > 1:
        raise InputError(
            f"The markers {candidates[0]} and {candidates[1]} could be the same joint. If the file holds "
            f"several people, map {SUBJECT} in columns to the hitter's prefix; otherwise map the joint."
        )
    return candidates[0]


def _distances(first: Array, second: Array) -> Array:
    distances = np.linalg.norm(first - second, axis=1)
    return np.asarray(distances[np.isfinite(distances)])


def _unit(joints: dict[str, Array], stated: str | None) -> str:
    """The stated unit if it gives a human body, else the one unit that does."""
    lengths = np.concatenate([_distances(joints[f"{side}_hip"], joints[f"{side}_knee"]) for side in SIDES])
    thigh = np.array([np.median(lengths) if len(lengths) else 0.0])
    for unit in (stated,) if stated else LIKELY_UNITS:
        if THIGH_LENGTH[0] <= convert(thigh, unit, "m")[0] <= THIGH_LENGTH[1]:
            return unit
    raise InputError(
        f"The thigh is {thigh[0]:.3g} {stated or 'units'} long, which fits no person. Check the hip and knee "
        f"markers, or give their true unit in units, under the name {MARKERS}."
    )


def _bat(markers: dict[str, Array], joints: dict[str, Array], metres: float) -> str | None:
    """The bat's marker that is farthest from the hands."""
    hands = (joints["left_wrist"] + joints["right_wrist"]) / 2
    reach = {}
    for name in filter(BAT_NAMES.search, markers):
        distances = _distances(markers[name], hands) * metres
        if len(distances):
            near, middle, far = np.percentile(distances, [25, 50, 75])
            if BAT_REACH[0] <= middle <= BAT_REACH[1] and far - near < BAT_PLAY:
                reach[name] = middle
    return max(reach, key=reach.__getitem__, default=None)
