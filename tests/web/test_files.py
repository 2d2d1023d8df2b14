import json

import pytest
from playwright.sync_api import expect

from tests.harness import rowing
from tests.harness.cohorts import HOME, Cohort, lap, ok, outing
from tests.sports.formats.outing import workbook
from tests.web.coach import MARKUP, RATED

DROP = """(zone, [name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""


def send(coach, participant=None, context=None):
    for label, name in (("Participant for all", participant), ("Context for all", context)):
        if name:
            coach.field(label).fill(name)
    coach.press("Upload")


def test_a_dropped_file_shows_what_was_taken_and_skipped_and_can_be_taken_back(coach, cohort):
    coach.visit(cohort, view="upload")
    text = outing([lap(seed=0), lap(seed=1)], unit="furlongs").decode()
    coach.page.locator(".drop-zone").evaluate(DROP, [f"{MARKUP}.csv", text])
    coach.page.get_by_label("Context for all").fill(HOME)
    coach.button("Upload").click()
    expect(coach.page.get_by_role("alert")).to_contain_text("Say whose file this is")

    coach.button("Participant from file name").click()
    coach.press("Upload")
    expect(coach.alert).to_contain_text("furlongs")
    coach.page.get_by_text("Columns and units").click()
    coach.field("Unit of speed").fill("km/h")
    coach.button("Upload").click()
    row = coach.page.locator(".files > li")
    expect(row).to_contain_text("2 laps taken, 2 skipped")
    expect(row.get_by_text("Out-lap")).to_be_visible()
    expect(row).to_contain_text("speed in km/h")
    expect(coach.main.locator("img")).to_have_count(0)
    assert coach.fits_a_phone()

    coach.button("Exclude").first.click()
    expect(row).to_contain_text("1 lap taken, 3 skipped")
    assert len(cohort.trials(MARKUP)) == 1
    coach.button("Delete").click()
    expect(coach.main).to_contain_text("1 file to go")
    assert cohort.trials(MARKUP, status="all") == []
    expect(row.get_by_text("Columns and units: speed in km/h")).to_be_visible()  # what would be sent again


def test_an_accepted_file_can_be_read_anew_and_keeps_its_choices_when_dropped_again(coach, cohort):
    # The column that is called Throttle holds the brake.
    file = ("race.csv", outing([lap(seed=0)]))
    coach.visit(cohort, view="upload")
    coach.choose([file])
    send(coach, "ann", HOME)
    coach.page.get_by_text("Columns and units").click()
    expect(coach.field("Column of speed")).to_have_value("Speed")
    expect(coach.field("Unit of speed")).to_have_value("km/h")
    coach.field("Column of throttle").fill("")
    coach.button("Name another column").click()
    for label, text in (("Channel", "brake"), ("Column", "Throttle")):
        coach.field(label).fill(text)
    coach.press("Read it again")
    [trial] = cohort.trials("ann")
    assert "brake" in trial["channels"]
    assert "throttle" not in trial["channels"]

    coach.page.reload()
    coach.choose([file])
    send(coach, "ann", HOME)
    expect(coach.main).to_contain_text("brake from “Throttle”")
    assert cohort.trials("ann") == [trial]

    coach.page.get_by_text("Columns and units").click()
    coach.button("Forget these choices").click()
    coach.press("Read it again")
    assert "throttle" in cohort.trials("ann")[0]["channels"]


def test_files_of_one_name_are_both_kept_and_a_file_picked_twice_counts_once(coach, service):
    cohort = Cohort(service, rowing.SPEC)
    coach.visit(cohort, view="upload")
    first, second = (("run.json", rowing.piece(seed).ljust(9000)) for seed in (0, 1))
    for file in (first, second, first):
        coach.choose([file])
    expect(coach.main).to_contain_text("2 files to go")
    send(coach, "ann", "lake")
    coach.choose([first, second, ("copy.json", first[1])])
    send(coach, "ann")
    expect(coach.main).to_contain_text("3 files read: 2 trials taken, 0 skipped")
    assert len(cohort.trials("ann")) == 2


def test_a_name_for_all_fills_only_blanks_and_mistaken_names_are_explained(coach, service):
    cohort = Cohort(service, rowing.SPEC)
    ok(cohort.upload("Ann", rowing.piece(9), "lake"), 201)
    coach.visit(cohort, view="upload")
    coach.choose([(f"{name}.json", rowing.piece(seed)) for seed, name in enumerate("abc")])
    coach.field("Participant of a.json").fill("b\\ob")
    coach.field("Participant for all").press_sequentially("ann")
    names = [coach.field(f"Participant of {name}.json").input_value() for name in "abc"]
    assert names == ["b\\ob", "ann", "ann"]

    send(coach, context="lake")
    expect(coach.alert).to_contain_text(["has a slash", *2 * ["“Ann” is here already"]])
    assert cohort.people() == ["Ann"]
    coach.field("Participant of a.json").fill("b" * 65)
    coach.button("Yes, use Ann").first.click()
    coach.settle()
    expect(coach.alert).to_have_text(f"The name “{'b' * 65}” is longer than 64 characters: shorten it.")
    coach.field("Participant of a.json").fill("ANN")
    coach.press("Upload")
    coach.press("No, add ANN")
    expect(coach.main).to_contain_text("3 files read")
    assert [len(cohort.trials(who)) for who in cohort.people()] == [3, 1]


def test_a_file_that_is_being_sent_cannot_be_removed_and_one_that_waits_can(coach, service):
    cohort, held = Cohort(service, rowing.SPEC), []
    coach.visit(cohort, view="upload")
    coach.choose([("a.json", rowing.piece(0)), ("b.json", rowing.piece(1))])
    coach.field("Participant for all").fill("ann")
    coach.field("Context for all").fill("lake")
    coach.page.route("**/trials?*", lambda route: held.append(route), times=1)
    with coach.page.expect_request("**/trials?*"):
        coach.button("Upload").click()
    expect(coach.button("Remove a.json")).to_be_disabled()
    coach.button("Remove b.json").click()
    held.pop().continue_()
    coach.settle()
    assert [file["label"] for file in ok(cohort.get("participants/ann/uploads"))["items"]] == ["a.json"]


def test_conditions_and_ratings_come_from_the_index_or_are_given_for_all(coach, service):
    cohort = Cohort(service, RATED)
    coach.visit(cohort, view="upload")
    index = b"file;participant;context;Water;Mark;Seat\na.json;ann;lake;Rough;3,5;bow\nb.json;ann;lake;;;\n"
    coach.choose([("a.json", rowing.piece(0)), ("b.json", rowing.piece(1)), ("index.csv", index)])
    coach.field("Water").select_option("calm")
    coach.field("Wind (m/s)").fill("strong")
    coach.press("Upload")
    expect(coach.alert).to_have_text("Enter wind as a number alone, without its unit.")
    coach.field("Wind (m/s)").fill("4")
    coach.press("Upload")
    stored = [(trial["conditions"], trial["metrics"].get("mark")) for trial in cohort.trials("ann")]
    assert stored == [({"water": "rough", "wind": 4}, 3.5), ({"water": "calm", "wind": 4}, None)]


def test_each_file_keeps_its_own_conditions(coach, service):
    cohort = Cohort(service, RATED)

    def conditions(who):
        return {trial["file"]: trial["conditions"] for trial in cohort.trials(who)}

    coach.visit(cohort, view="upload")
    for seed, (name, water) in enumerate((("unstated", ""), ("calm", "calm"), ("rough", "rough"))):
        coach.choose([(name, rowing.piece(seed))])
        coach.field("Water").select_option(water)
        send(coach, "ann", "lake")
    for row in coach.page.locator(".files > li").all():
        row.get_by_text("Columns and units").click()
        row.get_by_role("button", name="Read it again").click()
        coach.settle()
    assert conditions("ann") == {"unstated": {}, "calm": {"water": "calm"}, "rough": {"water": "rough"}}

    coach.choose([("next", rowing.piece(3)), ("windy", rowing.piece(4))])
    coach.page.locator(".files > li", has_text="windy").get_by_text("Conditions").click()
    coach.field("Wind of windy").fill("9")
    coach.field("Wind (m/s)").fill("2")
    assert coach.fits_a_phone()
    send(coach, "bea")
    assert conditions("bea") == {"next": {"wind": 2}, "windy": {"wind": 9}}


def test_a_refused_files_columns_are_offered_and_named_in_any_letter_case(coach, service):
    cohort, channels = Cohort(service, rowing.SPEC), json.loads(rowing.piece())["channels"]
    rows = [
        f"{t},{d},{v}" for t, d, v in zip(*(channels[n] for n in ("time", "distance", "speed")), strict=True)
    ]
    coach.visit(cohort, view="upload")
    coach.choose([("boat.csv", "\n".join(["Ticker,Gone,Quick", *rows]).encode())])
    send(coach, "ann", "lake")
    expect(coach.alert).to_be_visible()
    coach.page.get_by_text("Columns and units").click()
    offered = coach.field("Column of speed").evaluate(
        "input => [...input.list.options].map(one => one.value)"
    )
    assert offered == ["Ticker", "Gone", "Quick"]
    for label, text in (("Column of distance", "gone"), ("Column of speed", "QUICK")):
        coach.field(label).fill(text)
    coach.button("Name another column").click()
    for label, text in (("Channel", "Time"), ("Column", "ticker")):
        coach.field(label).fill(text)
    assert coach.fits_a_phone()
    coach.press("Upload")
    assert [trial["duration"] for trial in cohort.trials("ann")] == pytest.approx(
        [channels["time"][-1]], abs=0.01
    )


def test_a_file_without_a_clock_is_given_its_rate_and_keeps_it(coach, service):
    cohort, channels = Cohort(service, rowing.SPEC), json.loads(rowing.piece())["channels"]
    rows = [f"{d},{v}" for d, v in zip(channels["distance"], channels["speed"], strict=True)]
    file = ("frames.csv", "\n".join(["distance,speed", *rows]).encode())
    coach.visit(cohort, view="upload")
    coach.choose([file])
    send(coach, "ann", "lake")
    expect(coach.alert).to_contain_text("a second under “Columns and units”")
    coach.page.get_by_text("Columns and units", exact=True).click()
    coach.field("Samples or frames a second").fill("1,8")
    coach.press("Upload")
    coach.reload()
    coach.choose([file])
    send(coach, "ann", "lake")
    expect(coach.main).to_contain_text("Columns and units: 1.8 Hz")
    assert [trial["duration"] for trial in cohort.trials("ann")] == pytest.approx([200 / 1.8], abs=0.01)


def test_a_file_and_its_index_may_be_workbooks(coach, service):
    cohort, channels = Cohort(service, rowing.SPEC), json.loads(rowing.piece())["channels"]
    samples = workbook(Data=[list(channels), *map(list, zip(*channels.values(), strict=True))])
    index = workbook(Index=[["File", "Participant", "Context"], ["piece.xlsx", "Zoë", "lake"]])
    coach.visit(cohort, view="upload")
    coach.choose([("piece.xlsx", samples), ("index.xlsx", index), ("~$index.xlsx", b"Excel's lock file")])
    expect(coach.main.locator(".notes")).to_have_count(0)
    coach.press("Upload")
    assert [trial["file"] for trial in cohort.trials("Zoë")] == ["piece.xlsx"]


def test_what_a_logger_saved_beside_a_file_goes_with_it(coach, cohort, real_data):
    markers = "".join(f'<Marker ClassName="BCN" Time="{time}"/>' for time in (24_324_000, 190_167_000))
    log = (real_data / "laps/formats/motec.ld").read_bytes()
    beside = f"<LDXFile><MarkerGroup>{markers}</MarkerGroup></LDXFile>"
    coach.visit(cohort, view="upload")
    coach.choose([("alone.ldx", beside.encode())])
    expect(coach.main).to_contain_text("for want of the .ld file of the same name: alone.ldx")
    coach.choose([("Run.LDX", beside.encode()), ("run.ld", log)])
    expect(coach.page.locator(".files > li")).to_contain_text(["run.ld with Run.LDX"])
    send(coach, "ann", "track")
    [upload] = ok(cohort.get("participants/ann/uploads"))["items"]
    assert upload["options"]["sidecar"] is True

    coach.page.reload()
    coach.choose([("run.ld", log)])
    send(coach, "ann", "track")
    expect(coach.alert).to_contain_text("It is kept with its .ldx")


def test_an_index_is_read_as_spreadsheets_save_it_or_the_fault_is_named(coach, service):
    cohort = Cohort(service, rowing.SPEC)
    coach.visit(cohort, view="upload")
    header, files = "file,participant,context,recorded_at\n", {"a.json": rowing.piece(), "Thumbs.db": b"x"}
    for index, fault in (
        (b"what,who\na.json,r1", "file"),
        (f"{header}a.json,r1,lake,01/02/2025".encode(), "01/02/2025"),
        (f"{header}a.json,r1,lake\na.json,r2,lake".encode(), "lists a.json twice"),
    ):
        coach.choose((files | {"index.csv": index}).items())
        expect(coach.page.get_by_role("alert")).to_contain_text(fault)

    saved = (
        "Club day, March;;;\r\n\r\nFile;Participant;Context;Recorded at\r\n"
        'a.json;"Zoë; B";lake;2025-03-01 9:30\r\n;;;\r\n'
    )
    coach.choose((files | {"Index.CSV": saved.encode("utf-16")}).items())
    expect(coach.main.locator(".notes")).to_have_count(0)
    coach.button("Upload").click()
    expect(coach.main).to_contain_text("1 file read")
    assert [trial["recorded_at"] for trial in cohort.trials("Zoë; B")] == ["2025-03-01T09:30:00Z"]
