import csv
import io
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sports import InputError
from sports.formats.sheets import DeclaredColumns, by_participant, parse_number
from subskill.importing import list_files
from subskill_client import ApiError, Client, UsageError
from tests.harness.cohorts import Cohort
from tests.harness.commands import CommandLine, environment
from tests.sports.formats.outing import workbook

CLEAN = "file,participant,context,recorded_at\na.csv,Zoë,spa,2025-09-13T18:52:00Z\nb.csv,007,spa,\n"
LISTED = [("a.csv", "Zoë", "spa", datetime(2025, 9, 13, 18, 52, tzinfo=UTC)), ("b.csv", "007", "spa", None)]

DECLARED = DeclaredColumns(
    {
        "conditions": {
            "surface": {"values": ["dry", "wet"], "unit": ""},
            "fuel": {"values": None, "unit": "kg"},
        },
        "metrics": {"mark": {"unit": ""}, "coasting": {"unit": "%"}},
        "ratings": ["mark"],
    }
)


def listed(folder, content, participant=None, context=None):
    (folder / "index.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    entries = list_files(folder, participant, context, DECLARED)
    return [(entry.file, entry.participant, entry.context, entry.recorded_at) for entry in entries]


def with_time(text):
    return CLEAN.replace("2025-09-13T18:52:00Z", f'"{text}"')


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").encode("cp1252"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Track day, September\n\n" + CLEAN + ",,,\n\n# checked, twice\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace("file,participant,context,recorded_at", "File,PARTICIPANT,Context,Recorded at"),
        CLEAN.replace("\n", ",notes\n"),
        CLEAN.replace("spa,\n", "spa\n"),
        *map(
            with_time, ["2025-09-13 18:52", "9/13/2025 6:52 PM", "13.09.2025 18:52:00", "13 Sep 2025 18:52"]
        ),
        *map(with_time, ["2025-09-13T20:52+02:00", "Sep 13 2025 20:52 GMT+0200"]),
    ],
)
def test_an_index_reads_the_same_however_it_was_saved(tmp_path, content):
    assert listed(tmp_path, content) == LISTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_time("03/04/2025 10:00"), "line 2, recorded_at.*day or its month"),
        *((with_time(text), "line 2.*not a whole date") for text in ("18:52", "45913.79", "Sep 2025")),
        (with_time("2025-09-13 18:52 AEST"), "known time zone"),
        (CLEAN.replace("007", ""), "line 3 has no participant"),
        (CLEAN.replace("Zoë", "Ray, Z"), "line 2 has more cells"),
        (CLEAN.replace("Zoë", '"Zoë'), "line 2.*quote"),
        (CLEAN.replace("_at", "_at,notes").replace("Z\n", 'Z,"wet\n'), "line 2.*quote"),
        (CLEAN.replace("context", "circuit"), "no header with the columns file, participant, context"),
        (CLEAN.replace("recorded_at", "Participant"), "two columns called participant"),
        (CLEAN.partition("\n")[0], "no rows"),
    ],
)
def test_an_unclear_index_is_refused_with_its_line_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        listed(tmp_path, content)


names = st.text(st.sampled_from("ab7é ,;|\"'=["), min_size=1, max_size=8).filter(
    lambda t: t == " ".join(t.split())
)


@given(st.lists(st.tuples(names, names, names), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_name_survives_any_delimiter(tmp_path, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("file", "participant", "context"), *rows])
    assert [row[:3] for row in listed(tmp_path, text.getvalue())] == rows


def test_options_fill_an_index_in_and_never_overrule_it(tmp_path):
    assert listed(tmp_path, "file,participant\na.csv,p\n", context="spa") == [("a.csv", "p", "spa", None)]
    with pytest.raises(InputError, match="another participant"):
        listed(tmp_path, CLEAN, participant="someone")


def test_a_plain_folder_goes_in_the_order_of_its_numbers_without_hidden_files(tmp_path):
    for name in ("run-10.vbo", "run-2.vbo", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).touch()
    assert [entry.file for entry in list_files(tmp_path, "p", "spa", DECLARED)] == ["run-2.vbo", "run-10.vbo"]
    with pytest.raises(UsageError, match="--participant and --context"):
        list_files(tmp_path, "p", None, DECLARED)


def test_ratings_take_decimal_commas_and_blanks_but_no_guesswork(tmp_path):
    path = tmp_path / "ratings.csv"

    def ratings(rows):
        path.write_text(f"Participant;Coach score\n{rows}")
        return by_participant(path.read_bytes(), path.name, "coach score", parse_number)

    assert ratings("a;7,5\nb;\nc;-2\na;7.5") == {"a": 7.5, "c": -2}
    for rows, message in (
        ("a;1,234", "line 2"),
        ("a;high", "number"),
        ("a;1\na;2", "line 3 gives a a second"),
    ):
        with pytest.raises(InputError, match=message):
            ratings(rows)


def test_an_index_gives_conditions_and_ratings_and_names_what_it_leaves_out(tmp_path, capsys):
    index = tmp_path / "index.csv"
    index.write_text(
        "file;Surface;Fuel (kg);Mark;coasting;surfce\na.csv;Wet;12,5;3;4;dry\nb.csv;unknown;;n/a;;"
    )
    entries = list_files(tmp_path, "p", "spa", DECLARED)
    assert [(e.conditions, e.metrics) for e in entries] == [
        ({"surface": "Wet", "fuel": 12.5}, {"mark": 3}),
        ({}, {}),
    ]
    assert "left out: coasting, surfce" in capsys.readouterr().err
    index.write_text("file,surface\na.csv,icy")
    with pytest.raises(InputError, match=r"line 2, surface.*one of dry, wet"):
        list_files(tmp_path, "p", "spa", DECLARED)


def test_names_that_look_alike_are_one_person(tmp_path):
    names = ["Ana Lopez", "Ana\N{NO-BREAK SPACE}Lopez", "Ana  Lopez\N{ZERO WIDTH SPACE}"]
    index = "file,participant,context\n" + "".join(
        f"a\N{NARROW NO-BREAK SPACE}b.csv,{name},spa\n" for name in names
    )
    assert {row[:2] for row in listed(tmp_path, index)} == {("a\N{NARROW NO-BREAK SPACE}b.csv", "Ana Lopez")}


@pytest.mark.parametrize(
    ("dates", "second"),
    [
        (["14.07.2026", "03.07.2026"], (7, 3)),
        (["7/14/2026 18:15", "3/7/2026"], (3, 7)),
        (["14/7/26", "3/7/26", "7/14/26"], None),
        (["14.07.2026", "3/7/2026"], None),
    ],
)
def test_other_rows_settle_the_order_of_day_and_month_if_they_agree(tmp_path, dates, second):
    index = "file,participant,context,recorded_at\n" + "".join(f"a.csv,p,spa,{date}\n" for date in dates)
    if second:
        assert listed(tmp_path, index)[1][3] == datetime(2026, *second, tzinfo=UTC)
    else:
        with pytest.raises(InputError, match=r"line 3.*day or its month"):
            listed(tmp_path, index)


def test_an_index_may_be_a_workbook(tmp_path):
    cells = [
        ["File", "Participant", "Context", "Recorded at"],
        ["a.csv", "Zoë", "spa", LISTED[0][3].replace(tzinfo=None)],
        ["b.csv", "007", "spa"],
    ]
    (tmp_path / "index.xlsx").write_bytes(workbook(Notes=[["Dry all day"]], Files=cells))
    entries = list_files(tmp_path, None, None, DECLARED)
    assert [(entry.file, entry.participant, entry.context, entry.recorded_at) for entry in entries] == LISTED


def test_the_service_reads_an_index_as_the_command_does(embedded_service):
    with Client(embedded_service.url, embedded_service.key) as client:
        racing = client.domain("racing")
        index = racing.read_index(CLEAN.replace(",", ";").replace("007", "").encode("cp1252"))
        with pytest.raises(ApiError, match=r"line 2, recorded_at.*day or its month"):
            racing.read_index(with_time("03/04/2025").encode())
    assert [[item[key] for key in ("file", "participant", "recorded_at")] for item in index["items"]] == [
        ["a.csv", "Zoë", "2025-09-13T18:52:00Z"],
        ["b.csv", None, None],
    ]


def test_the_reported_sheets_are_read_as_their_authors_meant(real_data, embedded_service, tmp_path):
    cli, sheets = (
        CommandLine(tmp_path, environment(**embedded_service.settings)),
        real_data / "reported/sheets",
    )
    spec = json.loads((real_data / "reported/squat-with-drill.json").read_text())
    rows = [("Ana Example", "2026-07-14"), ("Ben Sample", "2026-07-15"), ("Ana Example", "2026-07-03")]
    for name, expected in (("no-break-space", rows), ("dotted-dates", rows), ("na", rows[1:])):
        stored = cli.json("drills", sheets / f"drills-{name}.csv", "-d", Cohort(embedded_service, spec).name)
        assert [(item["participant"], item["measured_at"][:10]) for item in stored["items"]] == expected
    for name in ("no-break-space", "us-dates"):
        entries = listed(tmp_path, (sheets / f"index-{name}.csv").read_bytes())
        assert [(who, f"{when:%F}") for _, who, _, when in entries] == rows
