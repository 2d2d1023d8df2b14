"""With a running server's settings and no address."""

import json
import sys

import pytest

from subskill.simulation import Simulation
from subskill_client import Client
from tests.harness import rowing
from tests.harness.cohorts import Cohort, day, lap, ok, outing
from tests.harness.commands import CommandLine, environment, rowing_folder, run
from tests.harness.deployment import eventually


@pytest.fixture(scope="module")
def cli(embedded_service, tmp_path_factory):
    return CommandLine(tmp_path_factory.mktemp("cli"), environment(**embedded_service.settings))


@pytest.fixture(scope="module")
def club(cli, embedded_service):
    """Ten rowers, imported and trained on by the command line."""
    cohort = Cohort(embedded_service, rowing.SPEC)
    imported = cli("import", rowing_folder(cli.folder / "club", people=10), "--domain", cohort.name)
    assert "20 files taken, with 20 trials" in imported.stdout
    assert "Model 1 is current" in cli("train", "--domain", cohort.name).stdout
    return cohort


def test_a_command_that_finds_its_server_never_loads_torch(cli, club):
    command = (sys.executable, "-X", "importtime", "-m", "subskill", "skill", "r1", "--domain", club.name)
    loaded = {line.rpartition("|")[2].strip() for line in run(*command, env=cli.env).stderr.splitlines()}
    assert "httpx" in loaded
    assert not loaded & {"torch", "scipy", "fastapi", "matplotlib"}


def test_importing_again_adds_nothing_and_succeeds(cli, club):
    assert (
        "0 files taken, with 0 trials (0 more skipped); 20 here"
        in cli("import", "club", "-d", club.name).stdout
    )
    assert club.trials("r0")[1]["recorded_at"] == "2025-03-02T10:00:00Z"


def test_a_context_s_first_file_in_the_index_is_stored_first_however_slow_it_is(
    cli, embedded_service, tmp_path
):
    cohort = Cohort(embedded_service, rowing.SPEC)
    rowing_folder(tmp_path, people=4)
    (tmp_path / "0.json").write_bytes((tmp_path / "0.json").read_bytes() + b" " * 5_000_000)
    cli("import", tmp_path, "--domain", cohort.name)
    assert min(cohort.people(), key=lambda who: min(trial["id"] for trial in cohort.trials(who))) == "r0"


def test_bad_files_are_named_and_fail_the_import_while_the_rest_go_in(cli, embedded_service, tmp_path):
    cohort = Cohort(embedded_service, rowing.SPEC)
    rowing_folder(tmp_path, people=2)
    (tmp_path / "0.json").write_text("not a recording")
    (tmp_path / "1.json").unlink()
    answer = cli.json("import", tmp_path, "--domain", cohort.name, status=1)
    assert [file["status"] for file in answer["files"]] == ["refused", "refused", "taken", "taken"]
    assert "no format" in answer["files"][0]["error"]
    assert (
        "Refused 1.json: The file cannot be opened"
        in cli("import", tmp_path, "-d", cohort.name, status=1).stdout
    )
    assert cohort.people() == ["r1"]


def test_a_rate_comes_from_the_index_or_else_from_the_option(cli, embedded_service, tmp_path):
    spec = {"axis": "time", "channels": {"knee": {"unit": "deg"}}, "subskills": {"depth": {}}}
    cohort = Cohort(embedded_service, spec)
    for name in "12":
        (tmp_path / f"{name}.csv").write_text("frame,knee\n" + "".join(f"{n},{name}{n}\n" for n in range(11)))
    (tmp_path / "index.csv").write_text("file,participant,context,rate\n1.csv,p1,gym,5\n2.csv,p1,gym,\n")
    cli("import", tmp_path, "--domain", cohort.name, "--rate", "10")
    assert sorted(trial["duration"] for trial in cohort.trials("p1")) == [1, 2]


def test_a_faulty_index_sends_nothing(cli, embedded_service, tmp_path):
    cohort = Cohort(embedded_service, rowing.SPEC)
    index = rowing_folder(tmp_path, people=2) / "index.csv"
    index.write_text(index.read_text() + "\n3.json,r1,lake,03/04/2025")
    assert "line 6" in cli("import", tmp_path, "--domain", cohort.name, status=2).stderr
    assert cohort.people() == []


def test_one_persons_logger_files_are_imported_with_their_names_as_text(cli, embedded_service, tmp_path):
    cohort, who = Cohort(embedded_service), "[red]:smile:{0}"
    (tmp_path / "[bold]day\x1b[2J.csv").write_bytes(outing([lap(), lap()], speed="v_x"))
    command = ("import", tmp_path, "-d", cohort.name, "--participant", who, "--context", "spa")
    assert "speed=v_x" in cli(*command, "--column", "speed=v_x", "--dry-run").stdout
    assert cohort.people() == []
    printed = cli(*command, "--column", "speed=v_x").stdout
    assert "1 file taken, with 2 trials (2 more skipped)" in printed
    assert who in printed
    assert "[bold]day?[2J.csv" in printed
    assert cohort.trials(who, status="skipped")[0]["reason"].split()[0] in printed


def test_answers_are_the_servers_own_as_json_and_as_tables(cli, club):
    skill = club.skill("r2")
    assert cli.json("skill", "r2", "-d", club.name) == skill
    assert (
        f" {skill['subskills']['power']['score']['value']:z.0f} ("
        in cli("skill", "r2", "-d", club.name).stdout
    )
    assert cli.json("skill", "r2", "-d", club.name, "--until", "2025-03-01 12:00")["trials"] == 1
    assert "10 participants" in cli("skill", "-d", club.name).stdout

    changes = {"power": {"by": 20}, "catch": {"donor": "r8"}}
    what_if = ok(club.post("participants/r2/counterfactuals", {"context": "lake", "changes": changes}))
    command = ("what-if", "r2", "-d", club.name, "--by", "power=20", "--donor", "catch=r8")
    assert cli.json(*command) == what_if
    assert f"interval: {what_if['gain']['value']:.2f} s" in cli(*command).stdout

    best = ok(club.get("participants/r2/recommendations", context="lake"))["items"][0]
    assert f"{best['gain']['value']:.2f} s" in cli("recommend", "r2", "-d", club.name).stdout


def test_the_table_of_everyone_is_whole_while_fits_are_pending(cli, club, embedded_service):
    other = Cohort(embedded_service, rowing.SPEC)
    ok(other.request("POST", "models/import", content=club.get("models/1/export").content), 201)
    for number in range(2):
        ok(other.upload(f"r{number}", rowing.piece(number), "lake"), 201)
    (unused,) = ok(other.upload("idle", rowing.piece(2), "lake"), 201)["trials"]
    ok(other.patch(f"participants/idle/trials/{unused['id']}", {"excluded": True}))
    eventually(other.is_idle)
    whole = ok(other.get("participants"))["items"]
    assert [bool(person["skill"]) for person in whole] == [True, True, False]

    theirs = "participant_id IN (SELECT participant_id FROM trials WHERE id = :trial)"
    embedded_service.sql(f"DELETE FROM fits WHERE {theirs}", trial=other.trials("r0")[0]["id"])
    embedded_service.sql(f"UPDATE fits SET revision = 0 WHERE {theirs}", trial=other.trials("r1")[0]["id"])
    missing, stale, _ = (person["skill"] for person in ok(other.get("participants"))["items"])
    assert (missing, stale["stale"]) == (None, True)
    for excluded in (False, True):  # this queues the domain's job, as the changes above would have
        ok(other.patch(f"participants/idle/trials/{unused['id']}", {"excluded": excluded}))
    assert cli.json("skill", "-d", other.name)["items"] == whole


def test_a_debrief_and_the_tables_are_the_servers_own(cli, club):
    debrief = ok(club.get("participants/r2/debrief", context="lake"))
    assert cli.json("debrief", "r2", "-d", club.name) == debrief
    printed = cli("debrief", "r2", "-d", club.name, "--segment", "S2").stdout
    assert debrief["summary"] in printed
    assert next(iter(debrief["segments"][1]["facts"].values()))["label"] in printed
    for rows in ("cohort", "trials"):
        assert cli("table", rows, "-d", club.name).stdout == club.get(rows, format="csv").text.replace(
            "\r", ""
        )
    assert cli.json("table", "cohort", "-d", club.name)["items"] == ok(club.get("cohort"))["items"]


def test_a_model_travels_in_a_file_and_its_context_can_be_set_up(cli, club, embedded_service):
    other = Cohort(embedded_service, rowing.SPEC)
    cli("models", "-d", club.name, "--export", "school.subskill")
    assert "is now model 1" in cli("models", "-d", other.name, "--import", "school.subskill").stderr
    assert (
        "Finish"
        in cli("context", "lake", "-d", other.name, "--segment", "Start=0", "--segment", "Finish=400").stdout
    )
    second = cli.json("context", "eight", "-d", other.name, "--course", "lake")
    assert [(part["name"], part["start"]) for part in second["segments"]] == [("Start", 0), ("Finish", 400)]


def test_a_what_if_for_an_earlier_date_takes_the_context_of_that_time(cli, club, embedded_service):
    other = Cohort(embedded_service, rowing.SPEC)
    ok(other.request("POST", "models/import", content=club.get("models/1/export").content), 201)
    for number, context in enumerate(("lake", "river")):
        ok(other.upload("r", rowing.piece(number), context, recorded_at=day(9 * number)), 201)
    assert (
        cli.json("what-if", "r", "-d", other.name, "--by", "power=5", "--until", day(1))["context"] == "lake"
    )


def test_ratings_come_from_the_index_or_from_a_sheet_that_names_files(cli, embedded_service, tmp_path):
    metrics = rowing.SPEC["metrics"] | {"mark": {"better": "higher", "maximum": 10}}
    cohort = Cohort(
        embedded_service, rowing.SPEC | {"metrics": metrics, "conditions": {"wind": {"unit": "m/s"}}}
    )
    index, sheet = rowing_folder(tmp_path, people=1) / "index.csv", tmp_path / "marks.csv"
    index.write_text("file,participant,context,mark,wind\n0.json,r0,lake,7,2\n1.json,r0,lake,,")
    cli("import", tmp_path, "-d", cohort.name, "--condition", "wind=5")

    def stored():
        return [(t["metrics"].get("mark"), t["conditions"]["wind"]) for t in cohort.trials("r0")]

    assert stored() == [(7, 2), (None, 5)]
    for rows, status, cause in (
        ("r0;1.json;3\nr0;2.json;4", 2, "line 3: the participant has no such trial"),
        ("r0;1.json;3\nr0;1.json;4", 2, "line 3 rates a trial a second time"),
        ("r0;1.json;11", 1, "the most is 10"),
    ):
        sheet.write_text(f"Participant;File;Mark\n{rows}")
        assert cause in cli("rate", sheet, "-d", cohort.name, status=status).stderr
    assert stored() == [(7, 2), (None, 5)]
    sheet.write_text("Participant;File;Mark\nr0;1.json;3,5")
    assert "1 trial of 1 participant" in cli("rate", sheet, "-d", cohort.name).stdout
    assert stored() == [(7, 2), (3.5, 5)]


def test_a_log_is_imported_with_its_sidecar(cli, embedded_service, real_data, tmp_path):
    cohort = Cohort(embedded_service)
    (tmp_path / "run.ld").symlink_to(real_data / "laps/formats/motec.ld")
    marks = "".join(f'<Marker ClassName="BCN" Time="{time}"/>' for time in (24_324_000, 190_167_000))
    (tmp_path / "run.ldx").write_text(f'<LDXFile><MarkerGroup Name="Beacons">{marks}</MarkerGroup></LDXFile>')
    (sent,) = cli.json("import", tmp_path, "-d", cohort.name, "--participant", "p", "--context", "c")["files"]
    assert [t["duration"] for t in sent["answer"]["trials"]] == pytest.approx([165.843], abs=0.002)
    assert ok(cohort.get("participants/p/uploads"))["items"][0]["options"]["sidecar"]


def test_a_later_model_waits_to_be_chosen(cli, club):
    assert f"--domain {club.name} --use 2" in cli("train", "-d", club.name, "--seed", 1).stdout
    assert ok(club.get())["current_model"] == 1
    assert "2 models" in cli("models", "-d", club.name, "--use", 2).stdout
    assert ok(club.get())["current_model"] == 2


def test_an_evaluation_writes_its_table_and_plots_and_leaves_no_older_plot(cli, club):
    (cli.folder / "coach.csv").write_text(
        "participant;rank;group\n" + "".join(f"r{n};{10 - n};{'ab'[n // 5]}\n" for n in range(10))
    )
    command = ("evaluate", "-d", club.name, "--method", "linear_regression", "--given", 1)
    ranks = (
        "--ratings",
        "coach.csv",
        "--rating-column",
        "rank",
        "--lower-is-better",
        "--groups",
        "coach.csv",
    )
    result = cli.json(*command, *ranks)
    assert result["methods"]["linear_regression"]["agreement"]["spearman"]["value"] > 0.7
    assert not any("thirds" in note for note in result["notes"])
    assert (cli.folder / "evaluation/ratings.png").read_bytes().startswith(b"\x89PNG")
    assert "Linear regression" in cli(*command).stdout
    assert "| Linear regression |" in (cli.folder / "evaluation/table.md").read_text()
    assert not (cli.folder / "evaluation/ratings.png").exists()


def test_a_key_works_elsewhere_within_its_scope_until_it_is_revoked(cli, club, embedded_service):
    key = cli.json("keys", "create", "[pit] wall, Zoë", "--domain", club.name)
    remote = CommandLine(cli.folder, environment(url=embedded_service.url, api_key=key["key"]))
    assert remote.json("skill", "r1", "-d", club.name)["participant"] == "r1"
    assert remote("import", "club", "-d", club.name, status=1).stderr.count("needs the scope write") == 1
    assert (
        "[pit] wall, Zo?"
        in run("subskill", "keys", "list", env=cli.env | {"PYTHONIOENCODING": "ascii"}).stdout
    )
    cli("keys", "revoke", key["id"])
    assert "revoked" in remote("skill", "-d", club.name, status=1).stderr


def test_simulated_people_stay_out_of_a_cohort_of_others(cli, embedded_service):
    cohort = Cohort(embedded_service)
    command = ("simulate", "-d", cohort.name, "--people", 1, "--trials", 1, "--contexts", 1)
    with Client(embedded_service.url, embedded_service.key) as client:
        for seed in (0, 0, 1):
            Simulation("racing", people=1, contexts=1, trials=1, seed=seed).send(client, cohort.name)
    assert (cohort.people(), ok(cohort.get())["trials"]) == (["sim-01", "sim-01-1"], 2)
    assert len(ok(cohort.get("participants/sim-01/metrics"))["items"]) == 1
    cohort.add_laps("p7", 5)
    assert "use a new domain" in cli(*command, status=2).stderr


def test_a_sport_is_declared_by_a_file_and_its_drills_come_from_a_sheet(cli, embedded_service, tmp_path):
    cohort, sheet = Cohort(embedded_service, rowing.SPEC), tmp_path / "drills.csv"
    (tmp_path / "spec.json").write_text(json.dumps(rowing.SPEC | {"window": 5}), encoding="utf-8-sig")
    assert "erg_watts" in cli("domain", cohort.name, "--spec", tmp_path / "spec.json").stdout
    assert ok(cohort.get())["window"] == 5

    rows = "r1;13.03.2025;310,5;;tired\nr1;14.03.2025;;7;\n"
    sheet.write_text(f"Participant;Measured at;Erg watts;slip;Notes\n{rows}")
    assert "line 3 has a number under slip" in cli("drills", sheet, "-d", cohort.name, status=2).stderr
    assert cohort.people() == []
    sheet.write_text(sheet.read_text().replace("slip", "catch_slip"))
    for _ in range(2):
        assert "2 results of 1 participant" in cli("drills", sheet, "-d", cohort.name).stdout
    stored = ok(cohort.get("participants/r1/metrics"))["items"]
    assert [(each["measured_at"][:10], each["values"]) for each in stored] == [
        ("2025-03-13", {"erg_watts": 310.5}),
        ("2025-03-14", {"catch_slip": 7}),
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["import", "club", "-d", "nowhere"], 1, "There is no domain nowhere"),
        (["what-if", "r1"], 2, "give --to, --by or --donor"),
        (["what-if", "r1", "--by", "power"], 2, "NAME=VALUE"),
        (["what-if", "r1", "--by", "power=lots"], 2, "not plainly a number"),
        (["skill", "--last", "4"], 2, "name them"),
        (["domain", "club", "--spec", "club/index.csv"], 2, "cannot be read as JSON"),
    ],
)
def test_a_mistake_gets_its_cause_and_a_failing_status(cli, club, arguments, status, message):
    done = cli(*arguments, status=status)
    assert (message in done.stderr, done.stdout) == (True, "")
