import numpy as np
import pytest

from sports import InputError
from sports.baseball.spec import BASEBALL
from sports.spec import PerformanceSpec
from tests.sports.captures import as_c3d, as_json, as_trc, read, simulated_markers, swings

MARKERS = simulated_markers()
BODY = {name: path for name, path in MARKERS.items() if name != "BatTip"}
METRICS = swings(BODY)[0].metrics
SIDE = {"L": "Left", "R": "Right"}
APART = np.array([0.02, 0.01, 0.0])


def renamed(name_of):
    return {name_of(name[0], name[1:]): path for name, path in BODY.items()}


def with_surface_markers(names):
    """Two names for a joint put a marker on each side of it."""
    markers = {}
    for name, path in BODY.items():
        parts = names[name[1:]].replace("*", name[0]).split()
        for part, offset in zip(parts, (APART, -APART) if len(parts) == 2 else (0,), strict=True):
            markers[part] = path + offset
    return markers


ANIMATION = {"Hip": "UpLeg", "Knee": "Leg", "Shoulder": "Arm", "Elbow": "ForeArm", "Wrist": "Hand"}
MARKER_SETS = {
    "snake case": renamed(lambda side, joint: f"{SIDE[side]}_{joint}".lower()),
    "side last": renamed(lambda side, joint: f"{joint}_{side}".lower()),
    "prefixed": renamed(lambda side, joint: f"Player 7_{joint}{SIDE[side]}"),
    "animation": renamed(lambda side, joint: SIDE[side] + ANIMATION[joint])
    | {"LeftShoulder": BODY["LHip"], "RightShoulder": BODY["RHip"]},
    "plug-in gait": with_surface_markers(
        {"Hip": "p7:*ASI p7:*PSI", "Knee": "p7:*KNE", "Shoulder": "p7:*SHO", "Elbow": "p7:*ELB"}
        | {"Wrist": "p7:*WRA p7:*WRB"}
    ),
    "opencap": with_surface_markers(
        {"Hip": "*HJC_study", "Knee": "*_knee_study *_mknee_study", "Shoulder": "*_shoulder_study"}
        | {"Elbow": "*_lelbow_study *_melbow_study", "Wrist": "*_lwrist_study *_mwrist_study"}
    ),
    "motive": with_surface_markers(
        {"Hip": "Waist*Front Waist*Back", "Knee": "*KneeOut", "Shoulder": "*ShoulderTop"}
        | {"Elbow": "*ElbowOut", "Wrist": "*WristIn *WristOut"}
    ),
}


@pytest.mark.parametrize("marker_set", MARKER_SETS)
def test_usual_marker_sets_need_no_mapping(marker_set):
    assert read(as_c3d(MARKER_SETS[marker_set])).trials[0].metrics == pytest.approx(METRICS, rel=1e-3)


def test_other_names_can_be_mapped():
    markers = dict(BODY)
    hip = markers.pop("LHip")
    markers |= {"M1": hip + APART, "M2": hip - APART, "M3": markers.pop("RKnee"), "Head": hip}
    reading = read(as_json(markers), columns={"left_hip": "M1+M2", "right_knee": "m3"})
    assert reading.trials[0].metrics == pytest.approx(METRICS)
    assert [c.column for c in reading.columns if c.channel == "left_hip"] == ["M1", "M2"]
    assert reading.ignored == ["Head"]


@pytest.mark.parametrize(
    ("columns", "cause"), [({"left_hip": "M9"}, "marker M9"), ({"nose": "LHip"}, "mapped to nose")]
)
def test_a_wrong_mapping_is_named(columns, cause):
    with pytest.raises(InputError, match=cause):
        read(as_json(BODY), columns=columns)


def test_missing_and_empty_markers_are_named():
    markers = {name: path for name, path in BODY.items() if name != "LKnee"} | {"RHip": 0 * BODY["RHip"]}
    with pytest.raises(InputError, match=r"right_hip \(RHip\), left_knee \(LKnee\)\."):
        swings(markers)


def test_two_people_in_one_file_are_not_mixed():
    hitter = {f"p1:{name}": path for name, path in BODY.items()}
    data = as_json({f"p10:{name}": path[::-1] for name, path in BODY.items()} | hitter)
    with pytest.raises(InputError, match="several people"):
        read(data)
    assert read(data, columns={"subject": "p1"}).trials[0].metrics == METRICS


def test_a_wrong_unit_is_refused_and_can_be_corrected():
    data = as_trc({name: path / 1000 for name, path in BODY.items()})
    with pytest.raises(InputError, match="fits no person"):
        read(data)
    hand_speed = read(data, units={"markers": "m"}).trials[0].metrics["hand_speed"]
    assert hand_speed == pytest.approx(METRICS["hand_speed"], rel=0.01)


@pytest.mark.parametrize("scale", [1, 100, 1000])
def test_an_unstated_unit_follows_from_the_body(scale):
    markers = {name: scale * path for name, path in BODY.items()}
    assert swings(markers, unit=None)[0].metrics == pytest.approx(METRICS)


def test_the_bat_is_its_farthest_marker_and_not_one_on_the_tee():
    tip, hands = MARKERS["BatTip"], (BODY["LWrist"] + BODY["RWrist"]) / 2
    tee = np.tile(hands[85] + [0.3, -0.4, -0.4], (len(tip), 1))
    reading = read(as_json(BODY | {"Marker1": (tip + 2 * hands) / 3, "Marker2": tip, "Marker3": tee}))
    assert [c.column for c in reading.columns if c.channel == "bat"] == ["Marker2"]
    assert reading.trials[0].metrics["bat_speed"] > 3 * METRICS["hand_speed"]


def test_hand_speed_never_stands_in_for_bat_speed():
    by_bat = BASEBALL.model_copy(update={"performance": PerformanceSpec(metric="bat_speed", better="higher")})
    assert "bat_speed" not in METRICS
    assert "no bat was tracked" in read(as_json(BODY), by_bat).trials[0].skipped
    assert read(as_json(MARKERS), by_bat).trials[0].skipped is None


def test_a_real_opencap_walk_is_recognised_and_holds_no_swing(real_data):
    with pytest.raises(InputError, match="No swing"):
        read((real_data / "swings/formats/opencap-walk.trc").read_bytes())
