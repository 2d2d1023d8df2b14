"""What loggers and simulators call the racing channels, and the range in which each is a measurement."""

from sports.formats.vocabulary import Term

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
