"""Putting right what is stored: files, trials, drill results and contexts."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness import rowing
from tests.harness.cohorts import HOME, Cohort, day, lap, ok, outing, rowers
from tests.web.coach import MARKUP, RATED

ROAD = """(road, share) => {
    const point = road.points.getItem(Math.round(share * (road.points.numberOfItems - 1)));
    const { x, y } = point.matrixTransform(road.getScreenCTM());
    return [x, y];
}"""


def test_stored_files_are_moved_and_deleted_and_then_the_person_is_removed(coach, service):
    cohort = Cohort(service, RATED)
    for seed, (who, label) in enumerate([("Bea", "hers.json"), ("ann", "own.json"), ("ann", MARKUP)]):
        ok(cohort.upload(who, rowing.piece(seed), "lake", label=label, recorded_at=day(seed)), 201)
    key = ok(service.http.post("/v1/keys", json={"name": "coach", "scope": "write"}), 201)["key"]
    coach.person(cohort, "ann", tab="files", key=key)
    expect(coach.page.locator(".files > li")).to_contain_text([MARKUP, "own.json"])
    expect(coach.button("Remove ann")).to_have_count(0)

    coach.page.get_by_text("Move or change").first.click()
    coach.field("Participant").first.fill("bea")
    coach.field("Water").first.select_option("rough")
    assert coach.fits_a_phone()
    coach.press("Save")
    coach.press("Yes, use Bea")
    expect(coach.main).to_contain_text("It is now with Bea")
    expect(coach.page.locator(".heading")).to_contain_text("1 trial")
    assert [trial["conditions"] for trial in cohort.trials("Bea")] == [{}, {"water": "rough"}]

    coach.press("Delete")
    coach.button("Remove ann").click()
    expect(coach.page.locator("h1")).to_have_text(cohort.name)
    assert cohort.people() == ["Bea"]


def test_a_move_says_what_it_takes_from_an_overlapping_file_and_checks_the_vehicle(coach, cohort):
    laps = [lap(seed=seed) for seed in range(3)]
    for label, part in (("early.csv", laps[:2]), ("late.csv", laps[1:])):
        ok(cohort.upload("ann", outing(part, vehicle="Kart"), label=label), 201)
    ok(cohort.put("contexts/cars", {"vehicle": "Saloon"}), 201)
    coach.person(cohort, "ann", tab="trials")
    sources = coach.card("All laps").get_by_role("row").filter(has_text="Counts").locator("th small")
    named = [f"Lap {trial['number']} of {trial['file']}" for trial in cohort.trials("ann")]
    assert sources.all_text_contents() == named[::-1]
    assert len(set(named)) == 3

    coach.follow("Files")
    early, late = (
        coach.page.locator(".files > li", has=coach.page.locator(f"b:text('{name}')"))
        for name in ("early", "late")
    )
    early.get_by_text("Move or change").click()
    early.get_by_label("Participant").fill("bea")
    early.get_by_role("button", name="Save").click()
    expect(late).to_contain_text(f"1 lap at {HOME}")
    assert coach.questions == [
        f"Move early.csv and its 2 laps to bea at {HOME}? "
        "That includes 1 that it shares with late.csv, which keeps only its other 1."
    ]
    assert [len(cohort.trials(who)) for who in ("ann", "bea")] == [1, 2]

    late.get_by_text("Move or change").click()
    late.get_by_label("Context").fill("cars")
    coach.press("Save")
    expect(coach.alert).to_contain_text("tick the box")
    coach.main.get_by_label("They are the same").check()
    coach.press("Save")
    assert {trial["context"] for trial in cohort.trials("ann")} == {"cars"}


def test_a_drill_result_whose_answer_was_lost_counts_once(coach, service):
    cohort = rowers(service, people=1, pieces=1)

    def lose_answer(route):
        route.fetch()
        route.abort()

    coach.person(cohort, "r0", tab="drills")
    coach.page.route(re.compile(r"/metrics\?$"), lose_answer, times=1)
    coach.field("Result").fill("300")
    coach.press("Save result")
    expect(coach.alert).to_contain_text("The server did not answer")
    coach.press("Save result")
    assert len(ok(cohort.get("participants/r0/metrics"))["items"]) == 1
    coach.field("Result").fill("300")  # The same result again is a new one.
    coach.press("Save result")
    assert len(ok(cohort.get("participants/r0/metrics"))["items"]) == 2


def test_nothing_typed_is_lost_without_a_warning(coach, service):
    cohort = rowers(service, people=1, pieces=2)
    ok(cohort.put("contexts/river", {}), 201)
    coach.visit(cohort, view="contexts")
    coach.field("Name of S2").fill("Bridge")
    coach.press("Save settings")
    expect(coach.card("Segments")).to_contain_text("Not saved yet")

    coach.agrees = False
    coach.field("Context").select_option("river")
    coach.page.get_by_role("link", name="Model").click()
    coach.button("Sign out").click()
    coach.field("Course").fill("elsewhere")
    coach.press("Save settings")
    assert coach.questions == 4 * ["Your changes to the segments are not saved. Discard them?"]
    expect(coach.field("Context")).to_have_value("lake")
    assert "view=contexts" in coach.page.url
    coach.field("Course").fill("lake")
    coach.press("Save the segments")
    assert ok(cohort.get("contexts/lake"))["segments"][1]["name"] == "Bridge"

    coach.questions.clear()
    coach.follow("Cohort")
    coach.follow("r0")
    coach.follow("Trials")
    shown = coach.field("Trial").input_value()
    coach.field("Erg watts").fill("123")
    coach.field("Trial").select_option(index=1)
    expect(coach.field("Trial")).to_have_value(shown)
    expect(coach.field("Erg watts")).to_have_value("123")
    assert coach.questions == ["Your changes to this trial are not saved. Discard them?"]


def test_mistakes_in_a_context_are_questioned_or_refused_in_the_pages_words(coach, service):
    cohort = rowers(service, people=1, pieces=1)
    ok(cohort.put("contexts/river", {}), 201)
    coach.visit(cohort, view="contexts", context="river")
    coach.field("Course").fill("Lake")
    coach.press("Save settings")
    coach.press("Yes, use lake")
    assert ok(cohort.get("contexts/river"))["course"] == "lake"

    coach.field("Context").select_option("lake")
    coach.settle()
    start = coach.field("Start of S2").input_value()
    coach.field("Start of S3").fill(start)
    coach.press("Save the segments")
    expect(coach.alert).to_have_text(f"S2 and S3 both start at {start} m: move or remove one.")
    coach.field("Start of S3").fill("130")
    coach.field("Name of S2").fill("x" * 300)
    coach.press("Save the segments")
    expect(coach.alert).to_have_text(
        re.compile(r"^The name of segment 2 should have at most \d+ characters.$")
    )

    assert service.finished(cohort.post("contexts/lake/reset", {"length": 505}))["state"] == "succeeded"
    coach.field("Name of S2").fill("Bridge")
    coach.press("Save the segments")
    expect(coach.alert).to_contain_text("measured again while you were editing")
    expect(coach.field("Name of S2")).to_have_value("Bridge")
    coach.press("Load the new segments")
    expect(coach.field("Name of S2")).to_have_value("S2")


def test_a_double_click_restores_once_and_the_counts_follow(coach, service):
    cohort = rowers(service, people=1, pieces=3)
    coach.person(cohort, "r0", tab="trials")
    expect(coach.page.locator("p.gap")).to_contain_text("from 2 trials")
    coach.button("Exclude").last.click()
    expect(coach.page.locator(".heading")).to_contain_text("2 trials")
    expect(coach.page.locator("p.gap")).not_to_contain_text("from 2 trials")

    coach.button("Restore").hover()
    for click in (1, 2):  # slowly, so that the second lands on the button that replaces the first
        coach.page.mouse.down(click_count=click)
        coach.page.mouse.up(click_count=click)
        expect(coach.page.locator(".heading")).to_contain_text("3 trials")
        coach.settle()
    assert len(cohort.trials("r0")) == 3


def test_a_rating_and_conditions_are_attached_to_the_trial_that_is_shown(coach, service):
    cohort = Cohort(service, RATED)
    first, _ = (ok(cohort.upload("ann", rowing.piece(n), "lake", recorded_at=day(n)), 201) for n in range(2))
    coach.person(cohort, "ann", tab="trials")
    coach.field("Trial").select_option(str(first["trials"][0]["id"]))
    coach.field("Mark").fill("35")
    coach.press("Save for this trial")
    expect(coach.alert).to_contain_text("35 cannot be right: mark is at most 5")

    coach.field("Mark").fill("3,5")
    coach.field("Water").select_option("rough")
    coach.press("Save for this trial")
    expect(coach.card("All trials")).to_contain_text("water rough")
    expect(coach.card("All trials")).to_contain_text("mark 3.5")
    assert [trial["metrics"].get("mark") for trial in cohort.trials("ann")] == [3.5, None]

    coach.follow("Debrief")
    coach.field("Mark").fill("2")
    coach.press("Save for this trial")
    expect(coach.card("Trial by trial")).to_contain_text("Saved.")
    expect(coach.field("Mark")).to_have_value("2")
    assert [trial["metrics"].get("mark") for trial in cohort.trials("ann")] == [3.5, 2]


def test_a_mistyped_drill_is_explained_in_the_shown_unit_and_old_messages_go(coach, service):
    sprint = {"better": "higher", "unit": "m/s", "maximum": 10, "drill": True}
    display = {"units": {"m/s": {"unit": "km/h", "factor": 3.6}}}
    cohort = Cohort(
        service, rowing.SPEC | {"metrics": rowing.SPEC["metrics"] | {"sprint": sprint}, "display": display}
    )
    ok(cohort.upload("ann", rowing.piece(), "lake"), 201)
    coach.person(cohort, "ann", tab="drills")
    for typed, when, said in (
        ("180", "", "180 km/h cannot be right: sprint is at most 36\u00a0km/h"),
        ("18 km/h", "", "Enter sprint as a number alone"),
        ("1,250", "", "could be either"),
        ("-" + "9" * 14, "", "check the digits"),
        ("18", "2161-01-01T10:00", "That date is in the future"),
        ("18", "", "Saved."),
    ):
        coach.field("Result").fill(typed)
        coach.field("When (now, if empty)").fill(when)
        coach.press("Save result")
        expect(coach.card("Enter a result")).to_contain_text(said)
    assert [each["values"] for each in ok(cohort.get("participants/ann/metrics"))["items"]] == [{"sprint": 5}]

    coach.press("Delete")
    expect(coach.card("Results so far")).to_contain_text("None yet")
    expect(coach.main).not_to_contain_text("Saved.")


def test_a_contexts_settings_are_set_before_and_after_it_has_laps(coach, cohort):
    coach.visit(cohort, view="contexts")
    coach.field("Its name").fill("hill")
    coach.press("Add a context")
    coach.field("Start line").fill("north of the pits")
    coach.press("Save settings")
    expect(coach.alert).to_contain_text("Write the start line as latitude and longitude")
    for label, text in (("Start line", "50.444, -5.9652"), ("Finish line", "50.45 -5.97"), ("Course", "up")):
        coach.field(label).fill(text)
    coach.press("Save settings")
    hill = ok(cohort.get("contexts/hill"))
    assert hill["start_line"] == {"latitude": 50.444, "longitude": -5.9652}
    assert (hill["finish_line"], hill["course"]) == ({"latitude": 50.45, "longitude": -5.97}, "up")
    assert coach.fits_a_phone()

    ok(cohort.upload("ann", outing([lap(seed=0)], vehicle="Kart")), 201)
    length = round(ok(cohort.get(f"contexts/{HOME}", wait=30))["length"]) + 5
    coach.page.reload()
    coach.field("Context").select_option(HOME)
    expect(coach.field("Vehicle")).to_have_value("Kart")
    coach.field("Vehicle").fill("")
    coach.field("Length (m)").fill(str(length))
    coach.press("Save settings")
    expect(coach.main).to_contain_text("The files were cut again")
    home = ok(cohort.get(f"contexts/{HOME}"))
    assert (home["vehicle"], home["length"], home["trials"]) == (None, length, 1)

    coach.field("Context").select_option("hill")
    coach.button("Delete this context").click()
    expect(coach.field("Context").get_by_role("option")).to_have_text([HOME])


def test_a_context_has_a_vehicle_only_where_the_spec_names_one(coach, service):
    coach.visit(rowers(service, people=1, pieces=1), view="contexts")
    expect(coach.card("Settings").locator(".field > span")).to_have_text(["Course", "Length (m)"])


def test_corners_are_named_and_moved_on_the_map_which_stays_put(coach, cohort):
    cohort.add_laps("ann", 0)
    before = ok(cohort.get(f"contexts/{HOME}", wait=30))["segments"]
    coach.person(cohort, "ann")
    coach.follow("Name the corners")
    coach.page.set_viewport_size({"width": 1280, "height": 500})
    coach.button("Save the corners").scroll_into_view_if_needed()
    for segment, name in ((before[-1], "Hairpin"), (before[-2], MARKUP)):
        field = coach.field(f"Name of {segment['name']}")
        field.fill(name)
        place = field.bounding_box()
        field.press("Enter")
        expect(coach.main).to_contain_text("Saved.")
        expect(field).to_be_focused()
        assert field.bounding_box() == place
    expect(coach.page.locator(".map")).to_contain_text("Hairpin")
    expect(coach.main.locator("img")).to_have_count(0)

    def road_at(metres):
        """Where the map draws a place of the lap, on the screen."""
        share = metres / before[-1]["end"]
        return coach.page.locator(".map .road").evaluate(ROAD, share)

    coach.page.locator(".map").scroll_into_view_if_needed()
    moved, added = (before[1]["start"] + before[1]["end"]) / 2, (before[3]["start"] + before[3]["end"]) / 2
    coach.page.locator(".boundary").first.hover()
    coach.page.mouse.down()
    coach.page.mouse.move(*road_at(moved), steps=3)
    coach.page.mouse.up()
    coach.page.mouse.click(*road_at(added))
    coach.page.keyboard.type("Kink")
    coach.button(f"Join {before[2]['name']} to the corner before").click()
    coach.press("Save the corners")
    after = ok(cohort.get(f"contexts/{HOME}"))["segments"]
    names = [each["name"] for each in before]
    assert [each["name"] for each in after] == [*names[:2], names[3], "Kink", *names[4:-2], MARKUP, "Hairpin"]
    assert [after[1]["start"], after[3]["start"]] == pytest.approx([moved, added], abs=15)
