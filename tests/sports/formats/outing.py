"""A small made-up outing, written as each logger would write it."""

import io
import struct
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import xor

import numpy as np
import openpyxl
from fitdecode.utils import compute_crc

from sports.racing.reading import read_recording
from sports.racing.spec import RACING
from sports.trial import ReadOptions

RATE = 10
TIME = np.arange(600) / RATE
SPEED = 30 + 12 * np.sin(TIME / 2)
ACCELERATION = 6 * np.cos(TIME / 2)
DISTANCE = 30 * TIME + 24 * (1 - np.cos(TIME / 2))
THROTTLE = np.clip(60 + 80 * np.cos(TIME / 2), 0, 100)
BRAKE = np.clip(-80 * np.cos(TIME / 2), 0, None)
STEERING = 70 * np.sin(TIME / 3)
X, Y = 100 * np.cos(DISTANCE / 100), 100 * np.sin(DISTANCE / 100)
LATITUDE = 45 + Y / 111_195
LONGITUDE = 9 + X / 111_195 / np.cos(np.radians(45))
START = datetime(2025, 9, 16, 23, 59, 30, tzinfo=UTC)
MOMENTS = [START + timedelta(seconds=seconds) for seconds in TIME]
PLAIN = {"Time [s]": TIME, "Speed [km/h]": SPEED * 3.6, "Throttle [%]": THROTTLE, "Steering [°]": STEERING}


def read(data, **options):
    return read_recording(data.encode() if isinstance(data, str) else data, RACING, ReadOptions(**options))


def rows(*columns, delimiter=","):
    def cell(value):
        return value if isinstance(value, str) else "" if np.isnan(value) else f"{value:.7f}"

    return "".join(delimiter.join(map(cell, row)) + "\n" for row in zip(*columns, strict=True))


def table(columns, delimiter=","):
    return delimiter.join(columns) + "\n" + rows(*columns.values(), delimiter=delimiter)


def assert_channel(recording, name, values, time=TIME):
    np.testing.assert_allclose(recording.channels[name].time, time, atol=1e-5)
    np.testing.assert_allclose(recording.channels[name].values, values, rtol=1e-6, atol=1e-4)


def motec_csv(labels="", time=TIME):
    head = (
        '"Format","MoTeC CSV File",,,"Workbook",""\n"Vehicle","GT4",,,"Vehicle Desc",""\n'
        f'"Sample Rate","10.000","Hz"\n"Duration","59.9","s"\n{labels}\n\n'
    )
    if time is None:
        return head + '"Ground Speed","Steering"\n"km/h","%"\n\n\n' + rows(SPEED * 3.6, STEERING)
    return head + '"Time","Ground Speed","Steering"\n"s","km/h","%"\n\n\n' + rows(time, SPEED * 3.6, STEERING)


def race_studio_2_csv():
    names = '"Time","Distance","GPS_Speed","Front Brake p",\n'
    return (
        '"Format","AIM CSV File"\n"Date","Saturday, July 01, 2023"\n"Time","10:03:24 PM"\n"Duration","60"\n'
        f'"Segment","Session 2"\n"Beacon Markers"," 9.500, 30.250, 60.000"\n\n{names}{names}'
        '"sec","km","mph","psi",\n"","","1","2",\n\n'
    ) + rows(TIME, DISTANCE / 1000, SPEED / 0.44704, BRAKE / 0.0689475729, [""] * len(TIME))


def racechrono_2_csv():
    laps = np.where((TIME >= 10) & (TIME < 50), TIME // 30 + 1, np.nan)
    return "This file is created using RaceChrono v7.4 ( http://racechrono.com/ ).\nFormat,2\n\n" + table(
        {
            "Time (s)": TIME + 1_700_000_000,
            "Lap #": laps,
            "Speed (m/s)": SPEED,
            "Speed (m/s) *obd": SPEED.round(),
            "Throttle position (%) *obd": THROTTLE,
        }
    )


def trackaddict_csv():
    index = np.arange(len(TIME))
    gps, obd = index // 10 * 10, index // 5 * 5
    lines = table(
        {
            "Time": TIME,
            "GPS_Update": index == gps,
            "Latitude": LATITUDE[gps],
            "Longitude": LONGITUDE[gps],
            "Speed (MPH)": SPEED[gps] / 0.44704,
            "Brake (calculated)": BRAKE > 0,
            "OBD_Update": index == obd,
            "Throttle Position (%) *OBD": THROTTLE[obd],
        }
    ).splitlines()
    lines[400:400], lines[150:150] = ["# Lap 1: 00:00:25.250"], ["# Lap 0: 00:00:14.500"]
    return "\n".join(
        ["# RaceRender Data: TrackAddict", "# End Point: 45.0, 9.001  @ 0 deg", *lines, "# Session End"]
    )


def garage61_csv():
    fraction = (DISTANCE / DISTANCE[-1] * 0.9999 - 0.0005) % 1
    return table({"Speed": SPEED, "LapDistPct": fraction, "Brake": BRAKE / 100})


def vbo(gate="-540.0763 +2700.0000 -540.0763 +2700.0005"):
    seconds = (TIME + 86_370) % 86_400
    clock = seconds // 3600 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60
    return (
        "File created on 03/04/2025 @ 23:59:30\n\n[header]\ntime\nlatitude\nlongitude\nvelocity knots\n"
        f"sampleperiod\nBrake Pres\n\n[channel units]\ns\nbar\n\n[laptiming]\nStart {gate} ¬ Finish\n\n"
        "[column names]\ntime lat long velocity Tsample Brake_Pres\n\n[data]\n"
    ) + rows(clock, LATITUDE * 60, LONGITUDE * -60, SPEED * 3600 / 1852, TIME * 0, BRAKE, delimiter=" ")


def long_csv(car=lambda row: "7"):
    both = [(TIME, "Speed", SPEED * 3.6, "km/h"), (TIME[::2] + 0.05, "aps", THROTTLE[::2], "%")]
    samples = [
        (t, name, v, unit) for time, name, values, unit in both for t, v in zip(time, values, strict=True)
    ]
    samples += [(1.0, "gear", "N", "")]
    return "car,time,channel,value,unit\n" + rows(
        [car(i) for i in range(len(samples))], *zip(*samples, strict=True)
    )


def gpx(speed="<extensions><x:e><x:speed>{}</x:speed></x:e></extensions>", waypoints=""):
    points = "".join(
        f'<trkpt lat="{lat:.8f}" lon="{lon:.8f}"><time>{at.isoformat()}</time>{speed.format(v)}</trkpt>\n'
        for lat, lon, at, v in zip(LATITUDE, LONGITUDE, MOMENTS, SPEED.round(5), strict=True)
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1" xmlns:x="urn:watch">\n'
        f"{waypoints}<trk><trkseg>\n{points}</trkseg></trk></gpx>\n"
    )


def nmea(kinds=("GGA", "RMC"), north=1):
    lines = []
    for lat, lon, at, knots in zip(LATITUDE, LONGITUDE, MOMENTS, SPEED * 3600 / 1852, strict=True):
        place = f"{int(lat):02}{lat % 1 * 60:09.6f},{'SN'[north]},{int(lon):03}{lon % 1 * 60:09.6f},E"
        clock = f"{at:%H%M%S.%f}"[:-4]
        bodies = {
            "GGA": f"GPGGA,{clock},{place},1,09,0.9,100.0,M,47.0,M,,",
            "RMC": f"GNRMC,{clock},A,{place},{knots:.5f},0.0,{at:%d%m%y},,",
            "GNS": f"GNGNS,{clock},{place},AA,09,0.9,100.0,47.0,,",
            "GLL": f"GPGLL,{place},{clock},A",
            "VTG": f"GPVTG,0.0,T,,M,{knots:.5f},N,{knots * 1.852:.3f},K",
        }
        lines += [f"${bodies[kind]}*{reduce(xor, bodies[kind].encode()):02X}\r\n" for kind in kinds]
    return "".join(lines)


def racecapture_log():
    slow = np.where(np.arange(len(TIME)) % 2, np.nan, 1)
    columns = {
        '"Interval"|"ms"|0|0|1': TIME * 1000 + 402,
        '"Utc"|"ms"|0|0|1': (TIME > 5) * (START.timestamp() + TIME) * 1000,
        '"Speed"|"MPH"|0.0|150.0|5': SPEED / 0.44704 * slow,
        '"TPS"|"%"|0|100|10': THROTTLE,
        '"Brake"|""|0|100|10': BRAKE,
        '"ElapsedTime"|"Min"|0|0|10': TIME % 25 / 60,
        '"LapTime"|"Min"|0|0|10': (TIME > 25) * 25 / 60,
    }
    return table(columns)


def forza_csv(race_time=TIME + 30, spelling=str):
    columns = {
        "IsRaceOn": ["True"] * len(TIME),
        "TimestampMS": TIME * 1000 + 20_000 * (TIME > 1),
        "PositionX": X,
        "PositionY": np.sin(TIME),
        "PositionZ": Y,
        "Speed": SPEED,
        "Fuel": 1 - TIME / 600,
        "CurrentLap": TIME % 25,
        "CurrentRaceTime": race_time,
        "Accel": THROTTLE * 2.55,
        "Brake": BRAKE * 2.55,
        "Steer": STEERING,
    }
    menu = "False" + ",0" * (len(columns) - 1) + "\n"
    return table({spelling(name): values for name, values in columns.items()}) + menu


def dovex(header="timestamp,sats,hdop,lat,lng,speed_mph,rpm\n", laps=""):
    stamps = [f"{moment.timestamp() * 1000:.0f}" for moment in MOMENTS]
    return (
        f"datetime,driver,course,best_lap_ms\n2025-09-16 23:59:30,A,B,0\nlaps_ms\n{laps}\n".ljust(1024, "\n")
        + header
        + rows(stamps, TIME * 0 + 9, TIME * 0 + 1, LATITUDE, LONGITUDE, SPEED / 0.44704, TIME * 0)
    )


def laptimer(lap_times=(25.0, 30.0), kind=2, track=lambda lap: "Ring"):
    laps, start = [], 0
    for number, seconds in enumerate(lap_times):
        end = start + round(seconds * RATE)
        fixes = "".join(
            f"<fix><date>{f'{MOMENTS[row]:%d-%b-%y,%H:%M:%S.%f}'.upper()[:-4]}</date>"
            f"<coordinate>{LATITUDE[row]:.8f},{LONGITUDE[row]:.8f},9</coordinate>"
            f"<speed>{SPEED[row] * 3.6:.4f}</speed>"
            f"<relativeToStart>0,00:{(row - start) / RATE:05.2f}</relativeToStart></fix>\n"
            for row in range(start, end + 1)
        )
        laps.append(
            f"<lap><lapTime>00:{seconds:05.2f}</lapTime><vehicle>Caf\xe9 racer</vehicle>"
            f"<track>{track(number)}</track>"
            f"<lapRecordingType>{kind}</lapRecordingType><recording>{fixes}</recording></lap>"
        )
        start = end
    return f'<?xml version="1.0" encoding="windows-1252"?><LapTimerDB>{"".join(laps)}</LapTimerDB>'.encode(
        "cp1252"
    )


def fit():
    """One record a second, with a timestamp, a position and a speed."""
    fields = bytes([253, 4, 0x86, 0, 4, 0x85, 1, 4, 0x85, 6, 2, 0x84])
    body = struct.pack("<3BHB", 0x40, 0, 0, 20, 4) + fields
    for row in range(0, len(TIME), RATE):
        place = (round(degrees[row] * 2**31 / 180) for degrees in (LATITUDE, LONGITUDE))
        body += struct.pack(
            "<BIiiH", 0, int(MOMENTS[row].timestamp()) - 631_065_600, *place, round(SPEED[row] * 1000)
        )
    data = struct.pack("<BBHI4s", 12, 0x20, 2100, len(body), b".FIT") + body
    return data + struct.pack("<H", compute_crc(data))


def workbook(**worksheets):
    """An .xlsx with these worksheets, each a list of rows."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, cells in worksheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(list(row))
    book.save(file)
    return file.getvalue()


def ldx(*beacons):
    markers = "".join(f'<Marker ClassName="BCN" Time="{1e6 * time:e}"/>\n' for time in beacons)
    return (
        '<?xml version="1.0"?>\n<LDXFile Version="1.6"><Layers><Layer><MarkerBlock>\n'
        f'<MarkerGroup Name="Beacons">{markers}</MarkerGroup>\n'
        '<MarkerGroup Name="Splits"><Marker ClassName="SPLTBCN" Time="2e7"/></MarkerGroup>\n'
        "</MarkerBlock></Layer>"
        '<Details><String Id="Fastest Time" Value="0:25.500"/></Details></Layers></LDXFile>\n'
    )


def ld_channel(name, raw, unit="", short="", rate=RATE, scaling=(0, 1, 1, 0)):
    """`scaling` is shift, multiplier, divisor and decimals."""
    return name, raw, unit, short, rate, scaling


def ld(*channels):
    head = bytearray(512)
    struct.pack_into("<I4xI", head, 0, 0x40, len(head))
    head[94:104], head[126:134], head[222:225] = b"03/04/2025", b"13:16:25", b"GT4"
    entries, samples = b"", b""
    for number, (name, raw, unit, short, rate, scaling) in enumerate(channels, 1):
        following = len(head) + 124 * number if number < len(channels) else 0
        start = len(head) + 124 * len(channels) + len(samples)
        shape = (len(raw), 7 if raw.dtype.kind == "f" else 3, raw.itemsize, rate)
        words = (name.encode(), short.encode(), unit.encode())
        entries += struct.pack("<4x3I2x3H4h32s8s12s40x", following, start, *shape, *scaling, *words)
        samples += raw.tobytes()
    return bytes(head) + entries + samples


def ibt(time=TIME, stated=None, more=(), opening=b"", car=b"GT4"):
    variables = [
        ("SessionTime", "s", 5, time + 900),
        ("Speed", "m/s", 4, SPEED.astype("<f4")),
        ("Throttle", "%", 4, (THROTTLE / 100).astype("<f4")),
        ("Lap", "", 2, (TIME // 20).astype("<i4")),
        *more,
    ]
    records = np.rec.fromarrays([values for *_, values in variables])
    headers = b"".join(
        struct.pack("<3i4x32s64x32s", kind, records.dtype.fields[f"f{i}"][1], 1, name.encode(), unit.encode())
        for i, (name, unit, kind, _) in enumerate(variables)
    )
    tyres = b' - TireIndex: 0\n   TireCompoundType: "Hard"\n - TireIndex: 1\n   TireCompoundType: "Wet"\n'
    session = opening + b" DriverCarIdx: 1\n DriverTires:\n" + tyres + b" Drivers:\n"
    session += b"".join(
        b" - CarIdx: %d\n   UserName: [x\n   CarScreenName: %s\n" % entry
        for entry in enumerate((b"Pace", car))
    )
    at = 144 + len(headers)
    head = struct.pack(
        "<10i12xi56x",
        2,
        1,
        RATE,
        0,
        len(session),
        at,
        len(variables),
        144,
        1,
        records.itemsize,
        at + len(session),
    )
    disk = struct.pack("<Q20xi", 1_700_000_000, len(TIME) if stated is None else stated)
    return head + disk + headers + session + records.tobytes()
