"""Defines `Capture`, the marker paths of one file, and finds named joints among its markers.

Every reader in this package returns a capture. A sport then asks `find_joints` for the joints that it needs,
whatever the laboratory or the pose estimator calls them.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sports import InputError
from sports.formats.decoding import check_limit, printable, truncated
from sports.formats.log import Column, Log, key
from sports.signals import Array, convert
from sports.trial import RecognisedColumn

MAX_MARKERS = 600
MAX_COORDINATE = 1e7  # some systems write a huge number where a marker was not seen
MARKERS = "markers"  # the name under which a caller states the unit of the coordinates
SUBJECT = "subject"  # the name under which a caller chooses one person's markers by their prefix
BVH = "BVH"
SIDES = ("left", "right")
THIGH_LENGTHS = (0.2, 0.7)  # m, from a small child's to a tall adult's

# Each joint's spellings without their side, best first. Markers joined by + are averaged. The side
# stands before or after, or at a *.
SPELLINGS = {
    "hip": "hjcstudy hjc hipjc hipjointcenter hipjointcentre hip upleg upperleg asi+psi asis+psis ias+ips "
    "fwt+bwt waist*front+waist*back asi asis ias gtro gtr ftc trochanter",
    "knee": "kneestudy+mkneestudy kjc kneejc kneejointcenter kneejointcentre kne+mkne kne+knm fle+fme knee "
    "kne fle lek kneeout kneelat latknee lowerleg leg",
    "ankle": "anklestudy+manklestudy ajc anklejc ankle ank ankleout",
    "shoulder": "shoulderstudy sjc shoulderjc shoulderjointcenter shoulderjointcentre sho acromion acr sae "
    "caj shouldertop shoulder upperarm",
    "elbow": "lelbowstudy+melbowstudy ejc elbowjc elbowjointcenter elbowjointcentre elb+melb hle+hme elbow "
    "elb hle lee elbowout elbowlat latelbow forearm",
    "wrist": "lwriststudy+mwriststudy wjc wristjc wristjointcenter wristjointcentre wra+wrb rsp+usp "
    "wristin+wristout wrist wri wra wrb rsp usp wristout hand fin",
}
# An animation skeleton names each joint after the bone below it. On a person these are markers mid-limb.
BVH_SPELLINGS = {
    "hip": "thigh femur",
    "knee": "shin calf tibia",
    "ankle": "foot",
    "shoulder": "shldr uparm humerus",
    "elbow": "lowerarm lowarm radius",
}
MIDPOINTS = {"pelvis": "hip", "neck": "shoulder"}  # a missing key is the midpoint of this pair


@dataclass(frozen=True)
class Capture(Log):
    """The marker paths of one motion capture file, by the file's own names, and any other wanted columns."""

    columns: list[Column] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    time: Array = field(kw_only=True)  # strictly rising seconds from the first frame
    markers: dict[str, Array] = field(kw_only=True)  # [frames, 2 or 3], NaN where a marker was not seen
    unit: str | None = None  # of the coordinates, where the file states it


def by_marker(names: Sequence[str], coordinates: Array, axes: int = 3) -> dict[str, Array]:
    """Split a table of coordinates into one path for each marker. A point that is all zeros becomes a gap."""
    check_limit(len(names), MAX_MARKERS, "markers")
    paths = coordinates.reshape(len(coordinates), len(names), axes)
    at_origin = ~paths.any(axis=2)
    # A pose estimator may centre every frame on one joint. That joint is at the origin, and is not missing.
    is_centre = at_origin.all(axis=0) & np.array([key(name) in ("pelvis", "root") for name in names], bool)
    seen = (np.abs(paths) < MAX_COORDINATE).all(axis=2) & (~at_origin | is_centre)
    paths = np.where(np.expand_dims(seen, 2), paths, np.nan)
    markers: dict[str, Array] = {}
    for number, name in enumerate(map(printable, names)):
        # A marker that was lost and found again can be exported as two paths of one name.
        earlier = markers.get(name, paths[:, number])
        markers[name] = np.where(np.isnan(earlier), paths[:, number], earlier)
    return markers


def frame_times(frames: Array, rate: float) -> Array:
    """Convert frame numbers to seconds since the first frame. Raises InputError for an implausible rate."""
    if not 1 <= rate <= 100_000:
        raise InputError(f"The file gives {rate:g} as its frame rate. State its true rate with rate=HZ.")
    return stamped_times(frames / rate)


def stamped_times(stamps: Array) -> Array:
    """Convert frames' timestamps to seconds since the first frame. Raises InputError unless they rise.

    Times that are evenly spaced except for rounding are made exactly even.
    """
    if len(stamps) < 2:
        raise InputError("The file holds no movement: it has fewer than two frames. Export a whole trial.")
    if not is_rising(stamps):
        raise InputError(
            "The frames' times or numbers are missing or do not rise. Upload one recording a file, in order."
        )
    time = stamps - stamps[0]
    even = np.linspace(0, time[-1], len(time))
    is_even = np.abs(time - even).max() < 0.45 * even[1] and np.diff(time).max() < 1.75 * even[1]
    return even if is_even else time


def is_rising(stamps: Array) -> bool:
    return bool((np.abs(stamps) < 1e15).all() and (np.diff(stamps) > 1e-6).all())


def check_complete(claimed: float, found: int) -> None:
    if found < claimed:
        raise truncated(f"its header says {claimed:.0f} frames and it holds {found}")


def header_number(text: str, label: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(
            f"The header gives {printable(text, 40)!r} as {label}, which is not a number. Correct it."
        ) from None


def find_joints(capture: Capture, joints: Sequence[str], mapping: Mapping[str, str]) -> dict[str, list[str]]:
    """Return, for each wanted joint, the names of the markers whose mean position is that joint.

    A joint with no markers is omitted. `mapping` holds the caller's own choice of markers for some joints,
    and perhaps the prefix of one person's markers, under `SUBJECT`.
    """
    names = [name for name, path in capture.markers.items() if np.isfinite(path).any()]
    prefix = rf"{re.escape(mapping[SUBJECT].rstrip(':_'))}[:_. ]" if SUBJECT in mapping else ""
    index = _index_by_name([name for name in names if re.match(prefix, name)])
    found = {}
    for joint in joints:
        side, _, part = joint.partition("_")
        if joint in mapping:
            candidates = [_stated_marker(name.strip(), names, index) for name in mapping[joint].split("+")]
        elif side in SIDES:
            candidates = _both_sides(part, index, capture.format)[SIDES.index(side)]
        elif key(joint) in index:
            candidates = [[joint] if joint in index[key(joint)] else index[key(joint)]]
        else:
            left, right = _both_sides(MIDPOINTS.get(joint, ""), index, capture.format)
            candidates = left + right if left and right and joint in MIDPOINTS else []
        if candidates:
            found[joint] = [_only(markers) for markers in candidates]
    return found


def joint_paths(capture: Capture, sources: Mapping[str, list[str]]) -> dict[str, Array]:
    return {joint: np.mean([capture.markers[n] for n in names], axis=0) for joint, names in sources.items()}


def recognised_markers(sources: Mapping[str, list[str]], unit: str) -> list[RecognisedColumn]:
    pairs = ((joint, name) for joint, names in sources.items() for name in names)
    return [RecognisedColumn(column=name, channel=joint, unit=unit) for joint, name in pairs]


def thigh_length(joints: Mapping[str, Array]) -> float:
    """Return the median distance from hip to knee, in the file's unit, or NaN if no thigh was seen."""
    sides = [side for side in SIDES if {f"{side}_hip", f"{side}_knee"} <= joints.keys()]
    lengths = np.ravel([np.linalg.norm(joints[f"{s}_hip"] - joints[f"{s}_knee"], axis=1) for s in sides])
    return float(np.nanmedian(lengths)) if np.isfinite(lengths).any() else np.nan


def unit_from_thigh(thigh: float, units: Sequence[str] = ("m", "cm", "mm", "in")) -> str | None:
    """Return the first of `units` in which a thigh of this length has a human size, or None if none does."""
    shortest, longest = THIGH_LENGTHS
    return next((unit for unit in units if shortest <= convert(np.array(thigh), unit, "m") <= longest), None)


def _index_by_name(names: list[str]) -> dict[str, list[str]]:
    """Index marker names by their normalised name, and also by that name without a prefix like `Hitter:`."""
    whole, tails = defaultdict(list), defaultdict(list)
    for name in names:
        whole[key(name)].append(name)
        parts = re.split(r"[:_. ]+", name)[-5:]
        for tail in {key("".join(parts[start:])) for start in range(len(parts))} - {key(name)}:
            # "left_hip" is no match for a joint named "hip".
            if key(name).removesuffix(tail) not in ("l", "r", *SIDES):
                tails[tail].append(name)
    return {**tails, **whole}


def _both_sides(part: str, index: dict[str, list[str]], format: str) -> list[list[list[str]]]:
    """Find a joint's markers on the left and on the right, preferring a naming scheme that both sides have.

    Each side gets a list of candidate names for each of the markers that define the joint.
    """
    spellings = SPELLINGS.get(part, key(part))
    if part == "shoulder" and ("leftupleg" in index or (format == BVH and "leftarm" in index)):
        spellings = "arm"  # in animation skeletons the "shoulder" is the inner end of the collarbone
    if format == BVH:
        spellings += " " + BVH_SPELLINGS.get(part, "")
    pairs = [[_match_spelling(spelling, side, index) for side in SIDES] for spelling in spellings.split()]
    # Left and right come from like markers where they can, or the line between them is skewed.
    pairs.sort(key=lambda pair: not all(pair))
    return [next((pair[side] for pair in pairs if pair[side]), []) for side in range(len(SIDES))]


def _match_spelling(spelling: str, side: str, index: dict[str, list[str]]) -> list[list[str]]:
    """Return, for each marker in `spelling`, the file's marker names that match it on one side of the body.

    `spelling` joins marker names with plus signs, as in "asi+psi". Returns [] if any marker has no match.
    """
    matches = []
    for stem in spelling.split("+"):
        keys = (side[0] + stem, side + stem, stem + side[0], stem + side, stem.replace("*", side[0]))
        matches.append(next((index[name] for name in keys if name in index and name != stem), []))
    return matches if all(matches) else []


def _stated_marker(name: str, names: list[str], index: dict[str, list[str]]) -> list[str]:
    if name not in names and key(name) not in index:
        raise InputError(
            f"The mapping names the marker {name}, which is missing or empty. Check its spelling."
        )
    return [name] if name in names else index[key(name)]


def _only(candidates: list[str]) -> str:
    if len(candidates) > 1:
        raise InputError(
            f"The markers {candidates[0]} and {candidates[1]} could be the same joint. If the file holds "
            f"several people, map {SUBJECT} in columns to one person's prefix; otherwise map the joint."
        )
    return candidates[0]
