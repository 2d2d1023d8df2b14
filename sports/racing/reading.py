"""Reads a racing upload's channels, whatever its format: the step before `laps` cuts the recording.

The formats supply columns. This module lists what loggers call each racing channel and its valid range,
infers units that a file omits, rescales pedals to their real travel, and picks the two axes of the map.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from sports import InputError
from sports.formats.decoding import listing, tally
from sports.formats.log import JSON, Column, Term, Vocabulary, key
from sports.formats.reading import read_file
from sports.signals import (
    GRAVITY,
    METRES_PER_DEGREE,
    Array,
    Series,
    alternatives,
    compatible,
    convert,
    is_unit,
    quantile,
    resample,
)
from sports.spec import DomainSpec
from sports.trial import ReadOptions, Recording

MAP_AXES = {"x": " easting", "y": " northing", "z": ""}  # two of them span the map, and the third is height
MAP_NAMES = (
    "pos{0} position{0} {0}pos {0}position worldposition{0} worldpos{0} motionworldposition{0} carcoord{0} "
    "carcoordinates{0} chassisworldpos{0}"
)

TERMS = {
    "latitude": Term("deg", "lat gpslatitude gpslat vboxlatmin positionlat breitengrad latitud", -90, 90),
    "longitude": Term(
        "deg",
        "lon lng long gpslongitude gpslon gpslong gpslng vboxlongminutes positionlong längengrad longitud",
        -180,
        360,
    ),
    "speed": Term(
        "m/s",
        "groundspeed vehiclespeed carspeed corrspeed correctedspeed gpsspeed speedgps velocity vcar vehspd "
        "speedveh roadspeed speedkmh speedkph speedmph speedms kph kmh mph vel spd ecuspeed ecuvehspd "
        "ecuvehspeed ecuvehiclespeed obdspeed speedobd obdiispeed drivespeed wheelspeed speed1 "
        "geschwindigkeit vitesse velocidad velocità",
        -0.2,
        140,
    ),
    "distance": Term(
        "m",
        "lapdistance lapdist laptriggerlapdistdls slap distance dist corrdist distancetraveled "
        "distancetravelled distanceongpsspeed distanceonvehiclespeed gpsdistance totaldistance distanz "
        "strecke distancia",
        -3e4,
        1e10,
    ),
    **{axis: Term("m", MAP_NAMES.format(axis) + name, -1e8, 1e8) for axis, name in MAP_AXES.items()},
    # The driver's own pedals come before what the car's aids and its engine make of them.
    "throttle": Term(
        "%",
        "throttleraw acceleratorpos acceleratorposition acceleratorpedal acceleratorpeda "
        "acceleratorpedalposition accelerator accelpedal accelpedalpos throttlepedal throttlepedalpos "
        "throttlepedalposition driverthrottlepos pedalpos pedalposition aps raps pps app ecupps "
        "ecupedalposition rpedal rthrottlepedal throttle throttlepos throttleposition "
        "relativethrottleposition throttleinput throttlepct throttlepercent gas gaspedal tps ecutps "
        "ecuthrottle obdiitps ath rthrottle",
        -10,
        110,
    ),
    "brake": Term(
        "%",
        "brakeraw brake brakepos brakeposition brakepedal brakepedalpos brakepedalposition brakeinput "
        "brakepct brakepercent brakes braking brk bremse",
        -10,
        110,
    ),
    "brake_pressure": Term(
        "bar",
        "brakepress brakepres brakepressurefront brakepressfront brakepresfront brakepressuref brakepressf "
        "brakepresf frontbrakepressure frontbrakepress frontbrakepres frontbrakep frontbrake brakefront "
        "fbrakepressure fbrakepress pbrakef pbrakefront pbrake ecubrakep ecubrkp brkpress brakeprs "
        "bremsdruck",
        -10,
        350,
    ),
    "brake_on": Term("%", "brakeswitch brakesw ecubrakesw brakestatus brakestate brakelight", 0, 100),
    "steering": Term(
        "deg",
        "steeringwheelangle steeringangle steerangle steeringwheel steeringwheelpos steeringwheelposition "
        "steeredangle steeringpos steerang steer ecusteerang asteering asteer swa lenkwinkel",
        -990,
        990,
    ),
    "lateral_accel": Term(
        "m/s^2",
        "lateralacceleration lateralacc lataccel latacc gforcelat glat latg lateralg cgaccellateral "
        "gforcelateral accellat acclat accellateral accelerationlateral accycan gpslatacc gpslateralacc "
        "querbeschleunigung",
        -70,
        70,
    ),
    "longitudinal_accel": Term(
        "m/s^2",
        "longitudinalacceleration longitudinalacc longaccel lonaccel longacc lonacc gforcelong glong glon "
        "longg longitudinalg cgaccellongitudinal gforcelongitudinal accellong accellon acclong acclon "
        "accellongitudinal accelerationlongitudinal inlineacc inlineg accxcan gpslonacc gpsinlineacc",
        -70,
        70,
    ),
    "lateral_offset": Term("m", "latoffset lateralposition pathlateral", -90, 90),
    "gaze_yaw": Term("deg", "gazeazimuth gazehorizontal eyeyaw", -180, 180),
    "gaze_pitch": Term("deg", "gazeelevation gazevertical eyepitch", -90, 90),
    "lap": Term(
        "",
        "lapnumber lapnum lapno currentlap lapcount lapcounter sessionlapcount currentlapnum nlap",
        -1,
        9000,
    ),
    "lap_fraction": Term(
        "fraction",
        "lapdistpct lapdistancepct lapprogress lapprogression normalizedcarposition carposnorm",
        -0.1,
        1.1,
    ),
    "lap_timer": Term(
        "s", "runninglaptime laptimerunning lapcurrentlaptime currentlaptime laptime", -10, 1e5
    ),
    "gear": Term("", "ngear gearpos gearposition currentgear selectedgear ecugear gang", -1, 10),
    # A game's verdict on the lap so far, stated either way round.
    "lap_valid": Term(
        "", "isvalidlap validlap islapvalid currentlapvalid iscurrentlapvalid lapvalidity", 0, 1
    ),
    "lap_invalid": Term(
        "",
        "currentlapinvalid mcurrentlapinvalid iscurrentlapinvalid invalidlap isinvalidlap islapinvalid "
        "lapinvalidated mlapinvalidated currentlapinvalidated",
        0,
        1,
    ),
}

_YES_OR_NO = {"true": 1, "yes": 1, "false": 0, "no": 0}
WORDS = {
    "gear": {"r": -1, "n": 0},
    "lap_valid": _YES_OR_NO | {"valid": 1, "invalid": 0},
    "lap_invalid": _YES_OR_NO | {"valid": 0, "invalid": 1},
}
"""The channels that a table may hold as words, and the number that each word stands for."""

CONDITION_TERMS = {
    "surface": Term("", "tracksurface trackcondition trackconditions trackwetness"),
    "tyre": Term("", "tire tyres tires tyrecompound tirecompound compound playertirecompound"),
    "tyre_age": Term("laps", "tireage tyrelife tirelife tyrelaps tirelaps tyresagelaps", 0, 5000),
    "fuel": Term("kg", "fuelmass fuelweight fuellevel fuelremaining fuelintank fuelload", 0, 500, True),
    "track_temp": Term(
        "degC",
        "tracktempcrew tracktemp tracktemperature tracksurfacetemp roadtemp roadtemperature asphalttemp",
        -40,
        90,
        True,
    ),
}


MAX_STEP_IN_SECONDS = 2.0  # no logger is slower, so a longer step is in some smaller unit
MIN_PEAK_FRACTION = 0.3  # a pedal labelled % that peaks between this and 1 is a fraction
MOTION = ({"speed"}, {"latitude", "longitude"}, {"x", "y"}, {"distance"})
ACCELERATIONS = ("lateral_accel", "longitudinal_accel")
NULL_ISLAND = 1e-6  # degrees: a receiver without a fix reports 0, 0
PETROL = 0.75  # kg a litre

ALLOWANCE = 3.0  # a stop this near 0 or 100 is taken as it is
HIGHEST_REST, LOWEST_FULL = 35.0, 55.0
AT_STOP = 0.03  # of the travel
MIN_DWELL = {"throttle": 0.04, "brake": 0.3, "brake_pressure": 0.3}  # of the time, for a level to be a stop
MIN_VISITS = 2
STRAY = 0.005  # of the samples may lie beyond a stop
MIN_TRAVEL = 15.0

COMPARISON_STEP = 1.0  # seconds over which channels are compared
MOVING = 5.0  # m/s
MIN_STEPS = 10
TOLERANCE = 0.05  # the nearest two units of speed, knots and mph, are 15% apart
ACCELERATION_TOLERANCE = 0.6  # g and m/s^2 are ten times apart
FULL_FRACTION = 1.05
FULL_PERCENT = (99.5, 100.5)
MAX_RADIANS = 15.0  # more than two turns of the wheel
MAX_G, MIN_PEAK_MS2 = 6.5, 2.5  # no car pulls more, and no lap is driven with less
PATH_SPREAD, PATH_SCALE = 0.5, 2.0
# Names that carry their unit: those of iRacing and of the GR Cup's data, and those that end in it.
NAMED_UNITS = {
    "steeringwheelangle": "rad",
    "lataccel": "m/s^2",
    "lapdist": "m",
    "laptriggerlapdistdls": "m",
    "pbrakef": "bar",
    **dict.fromkeys(("accxcan", "accycan", "latg", "longg", "lateralg", "longitudinalg"), "g"),
    **dict.fromkeys(("speedkmh", "speedkph", "kph", "kmh"), "km/h"),
    **dict.fromkeys(("speedmph", "mph"), "mph"),
    "speedms": "m/s",
}


class RacingVocabulary(Vocabulary):
    """Recognises which of a file's columns are racing channels, and infers their units from their values."""

    condition_terms = CONDITION_TERMS
    allows_rewinds = True
    reads_metrics = False

    def holds_words(self, name: str) -> bool:
        found = self.lookup(name)
        return found[0] in WORDS if found else super().holds_words(name)

    def in_unit_of(self, condition: str, column: Column) -> Column:
        if condition == "fuel" and compatible(column.unit, "l"):
            return replace(column, unit="kg", values=convert(column.values, column.unit, "l") * PETROL)
        return column

    def refine(self, channel: str, column: Column) -> tuple[str, Column] | None:
        if channel in WORDS and column.labels:
            column = _as_numbers(column, WORDS[channel])
        if channel in TERMS and not TERMS[channel].unit:
            return (channel, replace(column, unit="")) if len(column.values) > 1 else None
        if channel not in TERMS or channel == "speed":
            return channel, column
        if not column.values.any() or column.unit == "calculated":
            return None  # a sensor that is not fitted, or a phone's guess at one
        if channel in ("brake", "brake_pressure") and compatible(column.unit, "bar"):
            return "brake_pressure", column
        if channel == "brake_pressure" and compatible(column.unit, "%"):
            channel = "brake"
        if channel == "brake" and _is_switch(column.values):
            channel = "brake_on"
        mislabelled = column.unit == "%" and MIN_PEAK_FRACTION < column.values.max() <= FULL_FRACTION
        if mislabelled and not self.stated_unit(channel, column.name):
            return channel, replace(column, unit="fraction")  # as iRacing and its exporters write it
        return channel, column

    def certain_unit(
        self, channel: str, column: Column, known: Mapping[str, Series], default: str | None
    ) -> str | None:
        if channel not in TERMS:
            return self.terms[channel].unit
        unit = certain_unit(channel, column, known, default)
        if unit is None and _is_share_of_lock(channel, column):
            raise InputError(
                f"The column {column.name!r} stays between -1 and 1, so it seems to be a share of full lock, "
                "which is no angle. Multiply it by the steering wheel's angle at full lock, and state that "
                "unit. If it is in radians already, state rad."
            )
        return unit

    def is_in_seconds(self, step: float) -> bool:
        return step <= MAX_STEP_IN_SECONDS

    def insists(self, channel: str, column: Column, plain: bool) -> bool:
        """Whether to refuse the file, rather than drop the column, when the column's unit is unclear.

        That is so for speed, and for a channel of a plain table that stating a unit would make usable.
        """
        if _is_share_of_lock(channel, column):
            return False
        other_quantity = is_unit(column.unit) and not compatible(column.unit, self.terms[channel].unit)
        optional = channel in (*MAP_AXES, *WORDS, "lap_timer")
        return channel == "speed" or (plain and not other_quantity and not optional)

    def choices(self, channel: str) -> str:
        if channel == "brake":
            return f"{alternatives('%')} for pedal travel, or {alternatives('bar')} for pressure"
        return super().choices(channel)


def _is_share_of_lock(channel: str, column: Column) -> bool:
    """Whether a column holds steering as games give it, from -1 to 1."""
    return channel == "steering" and not column.unit and bool(np.abs(column.values).max() <= FULL_FRACTION)


@cached(LRUCache(16), key=lambda spec, options: (id(spec), options.model_dump_json()), lock=Lock())
def _vocabulary(spec: DomainSpec, options: ReadOptions) -> RacingVocabulary:
    """Return the vocabulary for a spec and options, cached so that the files of an import share it.

    The vocabulary keeps a reference to the spec, so that Python cannot reuse the id that it is cached under.
    """
    return RacingVocabulary(spec, options, TERMS)


def read_recording(data: bytes, spec: DomainSpec, options: ReadOptions) -> Recording:
    """Return an upload's channels in the domain's units. Raises InputError if nothing shows motion."""
    recording = read_file(data, _vocabulary(spec, options))
    if _has_g_labelled_as_si(recording):
        in_g = {column.column: "g" for column in recording.columns if column.channel in ACCELERATIONS}
        restated = options.model_copy(update={"units": in_g | options.units})
        recording = read_file(data, _vocabulary(spec, restated))
        recording.notes.append("The accelerations are labelled m/s^2, but the change in speed shows g.")
    recording = _without_height(with_real_travel(recording), options)
    channels, notes = _with_valid_position(recording)
    lost = [column for column in recording.columns if column.channel in recording.channels.keys() - channels]
    ignored = recording.ignored + [column.column for column in lost]
    if lost:
        names = listing([column.column for column in lost])
        notes.append(f"No position was read from {names}: it is not a path that matches the car's speed.")
    if not any(needed <= channels.keys() for needed in MOTION):
        raise InputError(
            "The upload has no speed, position or distance, so it shows no lap. Add one, or state which "
            f"column holds speed. Columns not read: {listing(ignored) or 'none'}."
        )
    return replace(
        recording,
        channels=channels,
        columns=[column for column in recording.columns if column not in lost],
        ignored=ignored,
        notes=recording.notes + notes,
    )


def _as_numbers(column: Column, words: Mapping[str, float]) -> Column:
    """Convert a column of words to numbers through `words`, and drop the rows that give no number."""
    numbers = np.full(len(column.labels), np.nan)
    for index, label in enumerate(column.labels):
        with suppress(ValueError):
            numbers[index] = float(words.get(label.casefold(), label.replace(",", ".")))
    values = numbers[column.values.astype(int)]
    known = np.isfinite(values)
    return replace(column, time=column.time[known], values=values[known], labels=())


def _without_height(recording: Recording, options: ReadOptions) -> Recording:
    """Return the recording with the two horizontal axes of x, y and z renamed to x and y, and height dropped.

    Games disagree on which axis points up, so the axis that varies least is taken to be height.
    """
    if "z" not in recording.channels:
        return recording
    axes = [axis for axis in MAP_AXES if axis in recording.channels]
    if len(axes) == len(MAP_AXES):
        axes.remove(
            min(axes, key=lambda axis: (axis in options.columns, recording.channels[axis].values.std()))
        )
    renamed = dict(zip(axes, "xy", strict=False))
    renamed |= {name: name for name in ({c.channel for c in recording.columns} - MAP_AXES.keys())}
    return replace(
        recording,
        channels={renamed[name]: series for name, series in recording.channels.items() if name in renamed},
        columns=[
            column.model_copy(update={"channel": renamed[column.channel]})
            for column in recording.columns
            if column.channel in renamed
        ],
        ignored=recording.ignored + [c.column for c in recording.columns if c.channel not in renamed],
    )


def _is_switch(values: Array) -> bool:
    return any(((values == 0) | (values == on)).all() for on in (1, 100))


def _has_g_labelled_as_si(recording: Recording) -> bool:
    """Whether accelerations labelled m/s^2 are in g, as in some simulators' MoTeC files."""
    speed, acceleration = (recording.channels.get(name) for name in ("speed", "longitudinal_accel"))
    is_motec = recording.format.startswith("MoTeC")
    return bool(is_motec and speed and acceleration and _acceleration_unit(acceleration, speed) == "g")


def _with_valid_position(recording: Recording) -> tuple[dict[str, Series], list[str]]:
    """Return the recording's channels with invalid position data removed, and notes on what was removed.

    GPS fixes at latitude and longitude 0 are dropped. So are a coordinate without its partner, and x and y
    columns that do not move as a car's position would.
    """
    channels, unfixed = dict(recording.channels), 0
    for name in channels.keys() & {"latitude", "longitude"}:
        time, values = channels[name].time, channels[name].values
        valid = np.abs(values) > NULL_ISLAND
        unfixed = max(unfixed, int((~valid).sum()))
        channels[name] = Series(time[valid], np.where(values > 180, values - 360, values)[valid])
    for pair in (("latitude", "longitude"), ("x", "y")):
        whole = all(name in channels and len(channels[name].time) > 1 for name in pair)
        # In a file, X and Y may be an accelerometer's axes, or Y may be height.
        if not whole or ("x" in pair and recording.format != JSON and not is_path(channels)):
            channels = {name: series for name, series in channels.items() if name not in pair}
    return channels, tally("Positions of 0, 0 mean no fix, and were left out", unfixed)


def with_real_travel(recording: Recording) -> Recording:
    """Return the recording with each pedal channel rescaled so that released is 0 and fully pressed is 100%.

    A sensor seldom covers that range: OBD gives 14 to 86%. An end of the pedal's travel is recognised as a
    level that the pedal returns to and stays at, and does not pass.
    """
    channels, notes = dict(recording.channels), []
    for name in [name for name in MIN_DWELL if name in channels]:
        time, values = channels[name].time, channels[name].values
        stray = int(STRAY * len(values))
        low, high = np.sort(values)[[stray, -1 - stray]]
        if high - low < MIN_TRAVEL:
            continue
        rest = _stop(values, low, high, MIN_DWELL[name]) if ALLOWANCE < low < HIGHEST_REST else None
        full = None
        # No driver brakes to the end of the travel, and JSON promises a share of it unless its zero is off.
        if name == "throttle" and (rest or recording.format != JSON) and LOWEST_FULL < high < 100 - ALLOWANCE:
            full = _stop(values, high, low, MIN_DWELL[name])
        if name == "throttle" and rest and not full:
            # A driver who never holds it down does not show its end. Sensors leave a like margin at both.
            full = max(100 - rest, min(float(values.max()), 100))
        if rest is None and full is None:
            continue
        if name == "brake_pressure":
            channels[name] = Series(time, np.maximum(values - (rest or 0), 0))
            notes.append(f"The brake pressure rests at {rest:.0f} bar, which was taken as none.")
        else:
            ends = (rest or 0, full or 100)
            channels[name] = Series(time, np.interp(values, ends, (0, 100)))
            notes.append(
                f"The {name} moves between {ends[0]:.0f} and {ends[1]:.0f}%, taken as its full travel."
            )
    return replace(recording, channels=channels, notes=recording.notes + notes)


def _stop(values: Array, end: float, other_end: float, least_dwell: float) -> float | None:
    away = (values - end) / (other_end - end)
    there = np.abs(away) <= AT_STOP
    visits = np.diff(there[there | (away > 0.25)].astype(int), prepend=0) > 0
    if there.mean() < least_dwell or visits.sum() < MIN_VISITS:
        return None
    return float(end + np.quantile(away[there], 0.9) * (other_end - end))  # so that its noise reads as none


def certain_unit(
    channel: str, column: Column, known: Mapping[str, Series], default: str | None
) -> str | None:
    """Return the unit of a column that states none, if it is certain. `default` is the format's own."""
    peak = quantile(np.abs(column.values), 0.99)
    if channel in ("throttle", "brake", "brake_on", "lap_fraction"):
        return _share_unit(channel, column.name, float(column.values.max()), default)
    if not TERMS[channel].unit:
        return ""
    found = default or _shown_unit(channel, Series(column.time, column.values), peak, known)
    return found or NAMED_UNITS.get(key(column.name))


def is_path(known: Mapping[str, Series]) -> bool:
    """Whether x and y move in step with the car's speed, nearly all the time."""
    if "speed" not in known:
        return True
    grid = _grid(known["x"])
    speed = _between(known["speed"], grid)
    seen = np.isfinite(resample(known["x"], grid))
    travelled = _travelled(known["x"], known["y"], grid) / COMPARISON_STEP
    # In a pause, a game repeats its last position and its last speed.
    moving = (
        (speed > MOVING) & seen[:-1] & seen[1:] & ((np.diff(speed, prepend=0) != 0) | (travelled > MOVING))
    )
    ratios = travelled[moving] / speed[moving]
    if len(ratios) < MIN_STEPS:
        return False
    low, usual, high = (quantile(ratios, share) for share in (0.1, 0.5, 0.9))
    return bool(high - low < PATH_SPREAD * usual and 1 / PATH_SCALE < usual < PATH_SCALE)


def _shown_unit(channel: str, series: Series, peak: float, known: Mapping[str, Series]) -> str | None:
    match channel:
        case "latitude" | "longitude":
            return "deg"
        case "x" | "y" | "z" if "speed" in known:
            return "m"  # `is_path` checks it
        case "steering" if peak > MAX_RADIANS:
            return "deg"
        case "lateral_accel" | "longitudinal_accel" if peak > MAX_G:
            return "m/s^2"
        case "lateral_accel" if peak < MIN_PEAK_MS2:
            return "g"
        case "longitudinal_accel" if "speed" in known:
            return _acceleration_unit(series, known["speed"])
        case "speed":
            return _speed_unit(series, known)
        case "distance" if "speed" in known:
            grid = _grid(series)
            rate = np.diff(_at(series, grid)) / COMPARISON_STEP
            return _agreeing(rate, _between(known["speed"], grid), ("m", "km", "ft", "mi"))
        case "lap_timer":
            return _unit_of(np.diff(_at(series, _grid(series))) / COMPARISON_STEP, ("s", "ms"))
    return None


def _share_unit(channel: str, name: str, peak: float, default: str | None) -> str | None:
    if peak <= FULL_FRACTION:
        return "fraction"
    # A column called just "Brake" that peaks at 80 is as likely to be in bar.
    travel = any(word in key(name) for word in ("pos", "pedal", "input", "pct", "percent"))
    return "%" if channel != "brake" or travel or FULL_PERCENT[0] <= peak <= FULL_PERCENT[1] else default


def _speed_unit(speed: Series, known: Mapping[str, Series]) -> str | None:
    grid = _grid(speed)
    if "latitude" in known and "longitude" in known:
        north, east = _at(known["latitude"], grid), _at(known["longitude"], grid)
        travelled = METRES_PER_DEGREE * np.hypot(
            np.diff(north), np.diff(east) * np.cos(np.radians(north[1:]))
        )
    elif "distance" in known:
        travelled = np.diff(_at(known["distance"], grid))
    elif "x" in known and "y" in known:
        travelled = _travelled(known["x"], known["y"], grid)
    else:
        return None
    return _agreeing(_between(speed, grid), travelled / COMPARISON_STEP, ("m/s", "km/h", "mph", "knots"))


def _acceleration_unit(acceleration: Series, speed: Series) -> str | None:
    grid = _grid(acceleration)
    if len(grid) < MIN_STEPS:
        return None
    measured, expected = (
        np.std(_between(acceleration, grid)),
        np.std(np.diff(_at(speed, grid)) / COMPARISON_STEP),
    )
    scales = (("m/s^2", 1.0), ("g", GRAVITY))
    return next(
        (u for u, scale in scales if abs(measured * scale - expected) < ACCELERATION_TOLERANCE * expected),
        None,
    )


def _agreeing(values: Array, speed: Array, units: tuple[str, ...]) -> str | None:
    """Return the one of `units` in which `values` match `speed` while the car is moving, or None."""
    return _unit_of(values[speed > MOVING] / speed[speed > MOVING], units)


def _unit_of(ratios: Array, units: tuple[str, ...]) -> str | None:
    """Infer a column's unit from `ratios`: its values divided by the expected values in `units[0]`.

    Returns the one of `units` that brings the median ratio close to 1, or None if none does.
    """
    if len(ratios) < MIN_STEPS:
        return None
    return next((u for u in units if abs(np.median(convert(ratios, u, units[0])) - 1) < TOLERANCE), None)


def _travelled(x: Series, y: Series, grid: Array) -> Array:
    return np.hypot(np.diff(_at(x, grid)), np.diff(_at(y, grid)))


def _grid(series: Series) -> Array:
    return np.arange(series.time[0], series.time[-1], COMPARISON_STEP)


def _at(series: Series, time: Array) -> Array:
    return np.interp(time, series.time, series.values)


def _between(series: Series, grid: Array) -> Array:
    return _at(series, grid[:-1] + COMPARISON_STEP / 2)
