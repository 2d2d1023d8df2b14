import csv
import io
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subskill.folders import list_files
from subskill.sheets import by_participant, parse_number
from subskill.values import Declared
from subskill_client import UsageError

CLEAN = "file,participant,context,recorded_at\na.csv,Zoë,spa,2025-09-13T18:52:00Z\nb.csv,007,spa,\n"
LISTED = [("a.csv", "Zoë", "spa", datetime(2025, 9, 13, 18, 52, tzinfo=UTC)), ("b.csv", "007", "spa", None)]

DECLARED = Declared(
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
    return [(entry.name, entry.participant, entry.context, entry.recorded_at) for entry in entries]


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
    with pytest.raises(UsageError, match=message):
        listed(tmp_path, content)


names = st.text(st.sampled_from("ab7é ,;|\"'=["), min_size=1, max_size=8).filter(lambda t: t == t.strip())


@given(st.lists(st.tuples(names, names, names), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_name_survives_any_delimiter(tmp_path, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("file", "participant", "context"), *rows])
    assert [row[:3] for row in listed(tmp_path, text.getvalue())] == rows


def test_options_fill_an_index_in_and_never_overrule_it(tmp_path):
    assert listed(tmp_path, "file,participant\na.csv,p\n", context="spa") == [("a.csv", "p", "spa", None)]
    with pytest.raises(UsageError, match="another participant"):
        listed(tmp_path, CLEAN, participant="someone")


def test_a_plain_folder_goes_in_the_order_of_its_numbers_without_hidden_files(tmp_path):
    for name in ("run-10.vbo", "run-2.vbo", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).touch()
    assert [entry.name for entry in list_files(tmp_path, "p", "spa", DECLARED)] == ["run-2.vbo", "run-10.vbo"]
    with pytest.raises(UsageError, match="--participant and --context"):
        list_files(tmp_path, "p", None, DECLARED)


def test_ratings_take_decimal_commas_and_blanks_but_no_guesswork(tmp_path):
    path = tmp_path / "ratings.csv"

    def ratings(rows):
        path.write_text(f"Participant;Coach score\n{rows}")
        return by_participant(path, "coach score", parse_number)

    assert ratings("a;7,5\nb;\nc;-2\na;7.5") == {"a": 7.5, "c": -2}
    for rows, message in (
        ("a;1,234", "line 2"),
        ("a;nan", "number"),
        ("a;1\na;2", "line 3 gives a a second"),
    ):
        with pytest.raises(UsageError, match=message):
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
    with pytest.raises(UsageError, match=r"line 2, surface.*one of dry, wet"):
        list_files(tmp_path, "p", "spa", DECLARED)
