"""The debrief, and the whole way from a folder to it. The main paths run in Firefox too."""

import itertools
import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from sports.simulator import PlantedFault
from tests.harness import rowing
from tests.harness.cohorts import DRIVERS, HOME, SIMULATOR, START, Cohort, ok
from tests.harness.commands import rowing_folder
from tests.web.coach import MARKUP, PHONE, RATED, in_both_browsers, numbers

LAPS = 6


def minute(number):
    return (START + timedelta(minutes=number)).isoformat()


@pytest.fixture(scope="module")
def track_day(service):
    """One driver, with a fault in two outings and then without it, and a coach who shows how it is done."""
    cohort = Cohort(service)
    fault = PlantedFault("early_brake", HOME, place=2, size=2)
    faulty = replace(DRIVERS[0], faults=(fault,))
    for who, person, start in (("coach", DRIVERS[0], 0), ("ann", faulty, 0), ("ann", DRIVERS[0], 300)):
        for number in range(LAPS):
            body = SIMULATOR.trial(person, HOME, start + number + 100 * len(who))
            ok(cohort.upload(who, body, recorded_at=minute(start + 2 * number), condition="surface=dry"), 201)
    ok(cohort.get(f"contexts/{HOME}", wait=30))
    return cohort


def first_outing(coach, cohort):
    """Opens it against the coach, and gives the API's own answer."""
    coach.person(cohort, "ann", until=minute(60), reference="other=coach")
    return ok(cohort.get("participants/ann/debrief", context=HOME, until=minute(60), other="coach"))


@in_both_browsers
def test_a_debrief_numbers_the_laps_and_puts_its_fixes_on_the_map(coach, track_day):
    debrief = first_outing(coach, track_day)
    assert debrief["focus"]
    expect(coach.page.locator(".summary")).to_have_text(debrief["summary"])
    expect(coach.main).to_contain_text("surface dry")
    expect(coach.page.locator(".fix .advice")).to_have_text([fix["advice"] for fix in debrief["focus"]])
    losses = [numbers(each)[0] for each in coach.page.locator(".fix .worse").all()]
    assert losses == pytest.approx([fix["loss"]["value"] for fix in debrief["focus"]], abs=0.0051)
    for number, fix in enumerate(debrief["focus"], 1):
        label = coach.page.locator(".map .label", has=coach.page.locator(".fix", has_text=str(number)))
        assert fix["segment"].endswith(label.locator("> text").text_content())
    laps = [numbers(each) for each in coach.page.locator(".outing button").all()]
    assert [[number, 60 * minutes + seconds] for number, minutes, seconds, *_ in laps] == [
        [lap["number"], pytest.approx(lap["value"], abs=0.0051)] for lap in debrief["outing"]
    ]

    shared_cautions = coach.page.locator(".notes:has(+ .fixes) li").all_text_contents()
    for item, shown in zip(debrief["focus"], coach.page.locator("li.fix").all(), strict=True):
        expect(shown).to_contain_text(f"from {item['trials']} lap")
        cautions = [*shown.locator(".notes li").all_text_contents(), *shared_cautions]
        assert sorted(cautions) == sorted(item["cautions"])
        gain = [abs(item["step"]["gain"]["value"])] if item["step"] else []
        assert [numbers(each)[0] for each in shown.locator(".step b").all()] == pytest.approx(
            gain, abs=0.0051
        )

    # Choosing a fix opens its example against its reference, at its corner, with its fact marked.
    fix = next(fix for fix in debrief["focus"] if fix["cause"] == "brake_point")
    corner = next(each for each in debrief["segments"] if each["name"] == fix["segment"])
    fact = corner["facts"]["brake_point"]
    coach.field("Against").select_option("against=usual")
    coach.page.set_viewport_size(PHONE)
    with coach.page.expect_request("**/comparison?*") as asked:
        coach.press(f"Show {fix['segment']}")
    assert f"trials/{fix['example_trial']}/comparison?other=coach&until=" in asked.value.url
    expect(coach.page.get_by_role("img", name="Speed (km/h)")).to_be_in_viewport(ratio=1)
    expect(coach.page.locator(".marked-fact").get_by_text(fact["label"])).to_be_in_viewport()
    coach.reload()  # All of that is in the address.
    expect(coach.field("Zoom")).to_have_value(corner["name"])
    expect(coach.field("Lap")).to_have_value(str(fix["example_trial"]))
    expect(coach.main).to_contain_text(f"The upright lines mark “{fact['label']}”")
    row = coach.page.locator(".beside .facts .cause")
    own, _, reference, difference = numbers(row)
    assert [own, reference] == pytest.approx([fact["own"], fact["reference"]], abs=0.51)
    assert difference == own - reference
    expect(coach.page.locator(".facts .cause")).to_contain_text(2 * [fact["label"]])
    ticks = [
        float(text.split()[0])
        for text in coach.page.locator(".plot").first.locator(".tick").all_text_contents()
    ]
    around = (corner["end"] - corner["start"]) / 5
    assert corner["start"] - around < min(ticks) < max(ticks) < corner["end"] + around
    assert coach.fits_a_phone()

    # A fact that is not a place has no upright lines, so on a wide screen it too is repeated by the traces.
    coach.page.goto(coach.page.url.replace("fact=brake_point", "fact=exit_speed"))
    coach.reload()
    expect(coach.page.locator(".screen-only > .facts").get_by_text("Exit speed")).to_be_visible()


@in_both_browsers
def test_any_two_laps_are_overlaid_with_a_running_gap_and_one_cursor(coach, track_day):
    laps = first_outing(coach, track_day)["outing"]
    coach.button("Lap 2").click()
    coach.field("Against").select_option(f"against_trial={laps[4]['trial_id']}")
    expect(coach.page.locator("p.gap")).to_contain_text("Lap 5:")
    gap = laps[1]["value"] - laps[4]["value"]
    assert numbers(coach.page.locator("p.gap b")) == pytest.approx([abs(gap)], abs=0.0051)
    expect(coach.page.locator("p.gap b")).to_contain_text("behind" if gap > 0 else "ahead")

    drawing = coach.page.locator(".plot > svg").first
    box = drawing.bounding_box()
    drawing.hover(position={"x": box["width"] - 1, "y": 10})
    readings = coach.page.locator(".plot .values")
    assert numbers(readings.first)[1] == pytest.approx(gap, abs=0.02)  # at the line, the whole gap
    places = {numbers(reading)[0] for reading in readings.all()}
    assert (readings.count(), len(places)) == (4, 1)
    at_the_line = coach.page.locator(".map .cursor").bounding_box()

    coach.page.locator(".map .fix").first.hover()
    [place] = {numbers(reading)[0] for reading in readings.all()}
    assert place < places.pop()
    assert coach.page.locator(".map .cursor").bounding_box() != at_the_line


def test_a_person_opens_on_their_latest_debrief_which_follows_up_and_prints_on_a_page(coach, track_day):
    coach.visit(track_day)
    coach.follow("ann")
    coach.field("Reference").select_option("other=coach")
    coach.settle()
    debrief = ok(track_day.get("participants/ann/debrief", context=HOME, other="coach"))
    expect(coach.page.locator(".summary")).to_have_text(debrief["summary"])
    expect(coach.page.locator(".remarks")).to_contain_text(f"Better {debrief['follow_up'][0]['text']}")

    expect(coach.page.locator(".remarks")).to_contain_text(debrief["follow_up"][0]["advice"])

    coach.field("Outing").select_option(index=1)
    expect(coach.page.locator("li.fix").first).to_contain_text(debrief["follow_up"][0]["advice"])
    coach.page.evaluate("() => { window.print = () => (document.title = 'printed'); }")
    coach.button("Print debrief").click()
    expect(coach.page).to_have_title("printed")
    assert [coach.printed_pages(paper) for paper in ("A4", "Letter")] == [1, 1]


def test_every_outing_is_in_the_menu_and_takes_conditions_and_shows_nothing_later(coach, service):
    cohort = Cohort(service, RATED)
    for number, start in enumerate((0, 3, 6, 300, 303, 600)):
        ok(cohort.upload("ann", rowing.piece(number), "lake", recorded_at=minute(start)), 201)
    coach.person(cohort, "ann")
    coach.field("Outing").select_option(index=2)
    coach.reload()
    expect(coach.field("Outing").get_by_role("option")).to_contain_text(["1 trial", "2 trials", "3 trials"])
    expect(coach.field("Trial").get_by_role("option")).to_have_count(3)
    coach.field("Against").select_option("against=usual")
    expect(coach.page.locator("p.gap")).to_contain_text("from 2 trials")

    form = coach.page.locator("form", has_text="The outing\u2019s conditions")
    form.locator("summary").click()
    form.get_by_label("Water").select_option("rough")
    coach.press("Save for the outing")
    expect(form).to_contain_text("Saved.")
    assert [trial["conditions"].get("water") for trial in cohort.trials("ann")] == 3 * ["rough"] + 3 * [None]

    coach.button("Trial 3").click()
    coach.card("Trial by trial").get_by_label("Water").select_option("calm")
    coach.press("Save for this trial")
    expect(coach.page.locator("h2 small").first).to_contain_text("water rough")
    coach.field("Conditions").select_option("water=calm")
    expect(coach.page.locator("h2 small").first).to_contain_text("water calm")
    assert coach.fits_a_phone()


def test_a_lesson_is_recorded_in_the_coachs_words_and_the_next_debrief_follows_it_up(coach, service):
    cohort = Cohort(service, rowing.SPEC)
    for number in range(3):
        ok(cohort.upload("ann", rowing.piece(number), "lake", recorded_at=minute(3 * number)), 201)
    coach.person(cohort, "ann", tab="lessons")
    coach.field("Segment").select_option("S3")
    coach.field("What you said").fill(MARKUP)
    coach.button("Another segment").click()
    assert coach.fits_a_phone()
    coach.press("Save lesson")
    expect(coach.card("Lessons so far")).to_contain_text(f"S3: {MARKUP}")

    for number in range(3):
        later = datetime.now(UTC) + timedelta(minutes=1 + 3 * number)
        ok(cohort.upload("ann", rowing.piece(9 + number), "lake", recorded_at=later.isoformat()), 201)
    coach.follow("Debrief")
    expect(coach.page.locator(".remarks")).to_contain_text(MARKUP)
    coach.follow("Lessons")
    [lesson] = ok(cohort.get("participants/ann/lessons"))["items"]
    expect(coach.card("Lessons so far")).to_contain_text(lesson["items"][0]["outcome"]["text"])
    coach.press("Delete")
    expect(coach.card("Lessons so far")).to_contain_text("None yet")
    assert len(coach.questions) == 1


def test_one_press_makes_a_lesson_which_shows_in_the_progress_chart_and_the_effects(coach, service):
    cohort = Cohort(service, rowing.SPEC)
    for person, number in itertools.product(range(8), range(6)):
        body = rowing.piece(10 * person + number, power=person / 2 - 2, catch=person % 3 - 1)
        ok(cohort.upload(f"r{person}", body, "lake", recorded_at=minute(number // 3 * 300 + 3 * number)), 201)
    cohort.train()
    coach.person(cohort, "r0", until=minute(6))
    coach.press("Record as a lesson")
    expect(coach.main).to_contain_text("Recorded.")
    [lesson] = ok(cohort.get("participants/r0/lessons"))["items"]
    focus = ok(cohort.get("participants/r0/debrief", context="lake", until=minute(6)))["focus"]
    assert [item["advice"] for item in lesson["items"]] == [item["advice"] for item in focus]
    assert lesson["items"][0]["outcome"]

    coach.follow("Report")
    expect(coach.page.locator(".overall line.lesson")).to_have_attribute("x1", "50.00%")

    body = {"context": "lake", "given_at": minute(100), "items": [{"segment": "S2", "drill": MARKUP}]}
    ok(cohort.post("participants/r1/lessons", body), 201)
    coach.follow("Effects")
    row = coach.page.locator(".effects tbody tr", has_text=MARKUP)
    expect(row).to_contain_text("Not clear")
    expect(row.locator("svg.interval")).to_be_visible()
    effect = next(item for item in ok(cohort.get("effects"))["items"] if item["name"] == MARKUP)["effect"]
    shown = numbers(row.locator("small.detail").last)
    assert shown == pytest.approx([effect["low"], effect["high"]], abs=0.051)
    expect(coach.main).to_contain_text("not assigned at random")
    assert coach.fits_a_phone()
    coach.field("By").select_option("coach")
    expect(coach.main).to_contain_text("No lesson that names a coach")


def test_a_debrief_names_the_priority_and_updates_when_it_is_stale(coach, trained):
    debrief, held = ok(trained.get("participants/p3/debrief", context=HOME, wait=60)), []
    coach.page.route("**/debrief?*", lambda route: held.append(route), times=1)
    coach.page.route("**/debrief?*", lambda route: route.fulfill(json=debrief | {"stale": True}), times=1)
    coach.person(trained, "p3", context=HOME)
    expect(coach.main).to_contain_text("This debrief may change")
    held.pop().continue_()
    expect(coach.main).not_to_contain_text("This debrief may change")

    priority = coach.page.locator(".priority a").inner_text()
    coach.follow(priority)
    expect(coach.page.locator(".recommendation h3").first).to_have_text(f"1. {priority}")


def test_the_latest_context_opens_though_its_name_is_a_number(coach, service):
    cohort = Cohort(service, rowing.SPEC)
    for number, context in enumerate(("lake", "500")):  # JavaScript puts such keys first
        ok(cohort.upload("ann", rowing.piece(number), context, recorded_at=minute(100 * number)), 201)
    coach.person(cohort, "ann")
    expect(coach.field("Context")).to_have_value("500")


def test_a_first_lap_with_speed_alone_has_a_debrief_that_says_what_was_measured(coach, cohort):
    body = json.loads(SIMULATOR.trial(DRIVERS[0], HOME, 0))
    body["channels"] = {name: body["channels"][name] for name in ("time", "distance", "speed")}
    ok(cohort.upload("ann", json.dumps({"channels": body["channels"]})), 201)
    debrief = ok(cohort.get("participants/ann/debrief", context=HOME))
    coach.person(cohort, "ann")
    expect(coach.page.locator(".summary")).to_have_text(debrief["summary"])
    expect(coach.page.locator(".really-measured")).to_contain_text("Perceptual ability")
    expect(coach.page.locator(".plot").first).to_contain_text("Speed (km/h)")
    expect(coach.alert).to_have_count(0)


@in_both_browsers
def test_from_a_folder_to_a_debrief_and_a_report_in_a_declared_sport(coach, service, tmp_path):
    cohort = Cohort(service, rowing.SPEC | {"display": {"trial": "piece", "segment": "reach"}})
    for person in range(1, 8):
        ok(cohort.post(f"participants/r{person}/metrics", {"values": {"erg_watts": 255 + 11 * person}}), 201)
    folder = rowing_folder(tmp_path / "club")
    (folder / "notes.txt").write_text("Not a piece.")
    coach.visit(cohort, view="upload")
    if coach.page.context.browser.browser_type.name == "chromium":
        coach.page.get_by_label("Choose a folder").set_input_files(folder)
    else:  # WebDriver cannot pick a folder
        coach.page.get_by_label("Choose files").set_input_files(sorted(folder.iterdir()))
    expect(coach.main).to_contain_text(re.compile("1 file not in the index, and left out: (club/)?notes.txt"))
    coach.button("Upload").click()
    expect(coach.main).to_contain_text("16 files read: 16 pieces taken, 0 skipped")
    assert [trial["recorded_at"][:10] for trial in cohort.trials("r7")] == ["2025-03-01", "2025-03-02"]

    coach.button("Train a model").click()
    expect(coach.card("How far to trust it")).to_contain_text("16 pieces by 8 participants")
    expect(coach.card("References")).to_contain_text("r7")
    assert coach.fits_a_phone()
    coach.follow("See the cohort")
    coach.follow("r0")
    expect(coach.card("Reach by reach")).to_be_visible()
    expect(coach.page.locator("p.gap")).to_contain_text("behind")
    coach.follow("Report")
    expect(coach.page.locator(".recommendation").first).to_contain_text("Power")

    coach.follow("Drills")
    coach.field("Result").fill("340,5")
    coach.page.keyboard.press("Enter")
    expect(coach.card("Enter a result")).to_contain_text("Saved. Power went from")
