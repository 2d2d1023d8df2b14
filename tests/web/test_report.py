import csv
import itertools
import json
import re
from datetime import datetime

import numpy as np
import pytest
from playwright.sync_api import expect

from sports.catalogue import PRESETS
from tests.harness import rowing
from tests.harness.cohorts import AWAY, HOME, Cohort, day, ok, rowers
from tests.harness.deployment import eventually
from tests.web.coach import MARKUP, RATED, numbers


@pytest.fixture(scope="module")
def alike(service):
    """Rowers who differ only in a catch that gains them nothing, with a subskill that nothing measures."""
    spec = rowing.SPEC | {"subskills": rowing.SPEC["subskills"] | {"nerve": {}}}
    cohort = Cohort(service, spec)
    for person, number in itertools.product(range(8), range(3)):
        piece = json.loads(rowing.piece(3 * person + number))
        piece["metrics"]["catch_slip"] += person
        if person == 0:
            del piece["metrics"]["catch_slip"], piece["channels"]["blade_angle"]
        ok(cohort.upload(f"r{person}", json.dumps(piece), "lake", recorded_at=day(number)), 201)
    cohort.train()
    return cohort


def test_the_report_gives_the_apis_figures_each_with_its_range_and_evidence(coach, trained):
    skill = trained.skill("p3")
    best = ok(trained.get("participants/p3/recommendations", context=AWAY))["items"][0]
    coach.visit(trained)
    expect(coach.page.locator(".trust")).to_contain_text("learned from 10 participants")
    coach.page.get_by_label("Find").fill("P3")
    percentile = [skill["percentile"][part] for part in ("position", "position_low", "position_high")]
    assert numbers(coach.page.locator("[data-label=Percentile]")) == pytest.approx(percentile, abs=0.51)
    assert coach.fits_a_phone()

    coach.follow("p3")
    coach.follow("Report")
    rows = coach.page.locator(".subskills li + li").all()
    for row, part in zip(rows, skill["subskills"].values(), strict=True):
        expect(row).to_contain_text(part["evidence"].title())
        estimate = [part["score"][side] for side in ("value", "low", "high")] if part["score"] else []
        assert numbers(row.locator(".number")) == pytest.approx(estimate, abs=0.51)
    first = coach.page.locator(".recommendation").first
    assert numbers(first.locator(".figure")) == pytest.approx([abs(best["potential"]["value"])], abs=0.0051)
    assert numbers(first.locator(".step b")) == pytest.approx([abs(best["gain"]["value"])], abs=0.0051)
    expect(first).to_contain_text("90% range")
    expect(coach.card("Progress")).to_contain_text("3 laps up to Jan 3, 2025 with 3 laps since")
    expect(coach.page.locator(".trust")).to_contain_text("With 10 participants these figures are rough")
    expect(coach.page.locator(".terms")).to_contain_text("It is not a rank")

    for width in (700, 860, 1024):
        coach.page.set_viewport_size({"width": width, "height": 900})
        assert coach.page.locator(".subskills .interval").last.bounding_box()["width"] > 100, width
    assert coach.fits_a_phone()
    assert [coach.printed_pages(paper) for paper in ("A4", "Letter")] == [1, 1]
    coach.page.evaluate("() => { window.print = () => (document.title = 'printed'); }")
    coach.button("Print report").click()
    expect(coach.page).to_have_title("printed")


def test_a_slider_redraws_gain_corners_map_and_traces_from_the_keyboard(coach, trained):
    first = ok(trained.get("participants/p3/recommendations", context=HOME))["items"][0]
    best = first["subskill"]
    answer = ok(
        trained.post("participants/p3/counterfactuals", {"context": HOME, "changes": {best: {"to": 125}}})
    )
    coach.report(trained, "p3", context=HOME)
    what_if = coach.card("What if")
    drawings = [what_if.locator(part).first for part in (".map svg", ".plot svg")]
    before = [drawing.inner_html() for drawing in drawings]

    asked = []
    coach.page.on(
        "request", lambda request: request.method == "POST" and asked.append(request.post_data_json)
    )
    coach.page.get_by_role("button", name="Try it in the what-if").first.press("Enter")
    coach.settle()
    # A step has one gain and one verdict, wherever it appears.
    assert asked[-1]["changes"] == {best: {"to": first["step"]["counterfactual"]}}
    expect(what_if.locator(".figure")).to_have_text(coach.page.locator(".step b").first.inner_text())
    expect(what_if.get_by_text("Could be noise")).to_have_count(0 if first["clear"] else 1)
    for key in ("Home", "ArrowRight", "End"):  # faster than the answers come
        coach.page.keyboard.press(key)
    coach.settle()
    expect(what_if.locator(".slider.moved")).to_contain_text("→ 125")
    assert asked[-1]["changes"] == {best: {"to": 125}}
    expect(what_if).not_to_contain_text("bounded")
    assert numbers(what_if.locator(".figure")) == pytest.approx([answer["gain"]["value"]], abs=0.051)
    corners = [numbers(cell)[0] for cell in what_if.locator(".gain-bars svg + span").all()]
    assert corners == pytest.approx([abs(segment["gain"]) for segment in answer["segments"]], abs=0.0051)
    assert all(old != drawing.inner_html() for old, drawing in zip(before, drawings, strict=True))

    # The traces can hardly be told apart, so their difference is drawn, and the time that it adds up to.
    expect(what_if).to_contain_text("Difference in speed (km/h)")
    drawings[1].hover(position={"x": drawings[1].bounding_box()["width"] - 1, "y": 10})
    assert numbers(what_if.locator(".values").first)[1] == pytest.approx(answer["gain"]["value"], abs=0.02)

    coach.reload()
    expect(what_if.locator(".slider.moved")).to_contain_text("→ 125")
    what_if.get_by_text("In other conditions").click()
    coach.field("Surface").select_option("wet")
    coach.settle()
    assert asked[-1]["conditions"] == {"surface": "wet"}
    expect(coach.alert).to_have_count(0)
    coach.button("Reset the sliders").click()
    expect(what_if).to_contain_text("Move a slider")


def test_swings_show_their_speeds_in_sequence_and_are_called_simulated(coach, service):
    simulator, cohort = PRESETS["baseball"].simulator(), Cohort(service, {"preset": "baseball"})
    context = simulator.contexts[0]
    for person, seed in itertools.product(simulator.people(8, seed=0), range(2)):
        ok(cohort.upload(f"{person.name}-5", simulator.trial(person, context, seed), context), 201)
    cohort.train()
    coach.report(cohort, "sim-03-5")

    rows = coach.page.locator(".peaks tbody tr").all()
    peaks = {row.locator("th").inner_text(): numbers(row.locator("td").first)[0] for row in rows}
    assert list(peaks.values()) == sorted(peaks.values())
    assert peaks["Pelvis"] < peaks["Torso"] <= peaks["Hand"]
    assert abs(peaks["Arm"] - peaks["Torso"]) < 60  # not the follow-through, in which it turns faster still
    expect(coach.card("What to work on")).to_contain_text("mph")
    assert coach.fits_a_phone()
    assert coach.printed_pages() == 1
    for view in ("Debrief", "Swings", "Cohort", "Model", "Add files"):
        expect(coach.main.get_by_text("Simulated data")).to_be_visible()
        coach.follow(view)
        expect(coach.alert).to_have_count(0)
        assert coach.fits_a_phone(), view
    expect(coach.page.get_by_role("link", name="Add real files to baseball")).to_be_visible()


def test_what_is_not_known_is_said_and_users_text_stays_text(coach, alike):
    coach.report(alike, "r0")
    expect(coach.page.locator(".warning")).to_contain_text("There is no percentile")
    expect(coach.page.locator(".overall-score")).to_have_count(0)
    expect(coach.page.locator(".subskills li", has_text="Catch")).to_contain_text("Inferred")
    expect(coach.page.locator(".subskills li", has_text="Nerve")).to_contain_text("Unmeasured")
    expect(coach.page.get_by_role("slider", name="Nerve")).to_be_disabled()
    expect(coach.card("What to work on")).to_contain_text("No subskill's gain stands out from noise")
    expect(coach.main.get_by_text("Simulated data")).to_have_count(0)

    first = ok(alike.get("contexts/lake"))["segments"][0]["name"]
    ok(alike.put("contexts/lake", {"segment_names": {first: MARKUP}}))
    coach.page.reload()
    expect(coach.page.locator(".gain-bars li").first).to_contain_text(MARKUP)
    expect(coach.main.locator("img")).to_have_count(0)
    coach.settle()
    assert coach.fits_a_phone()
    assert coach.printed_pages() == 1


def test_unusual_and_unscored_people_are_marked(coach, alike):
    piece = json.loads(rowing.piece(100))
    piece["channels"]["blade_angle"] = np.random.default_rng(0).normal(0, 200, 201).tolist()
    ok(alike.upload(MARKUP, json.dumps(piece), "lake"), 201)
    [trial] = ok(alike.upload("alone", rowing.piece(101), "lake"), 201)["trials"]
    ok(alike.patch(f"participants/alone/trials/{trial['id']}", {"excluded": True}))
    eventually(alike.is_idle)
    coach.visit(alike)
    expect(coach.page.get_by_role("row", name=MARKUP)).to_contain_text("Unusual data")
    expect(coach.page.get_by_role("row", name="alone")).to_contain_text("No scores yet")
    expect(coach.main).to_contain_text("Unmeasured in this cohort: nerve")

    coach.follow(MARKUP)
    expect(coach.page.locator("h1")).to_have_text(MARKUP)
    coach.follow("Report")
    expect(coach.page.locator(".warning").first).to_contain_text("unlike anyone's in the cohort")
    coach.follow("Cohort")
    coach.follow("alone")
    expect(coach.card("No trials count yet")).to_be_visible()
    coach.follow("Report")
    expect(coach.card("No scores yet")).to_contain_text("no trial")


def test_stale_scores_say_so_and_update_by_themselves(coach, alike):
    # Workers are too quick to be caught behind, so the first answer is marked and the second is held.
    held = []
    stale = alike.skill("r1") | {"stale": True}
    coach.page.route(re.compile(r"/skill\?"), lambda route: held.append(route), times=1)
    coach.page.route(re.compile(r"/skill\?"), lambda route: route.fulfill(json=stale), times=1)
    coach.report(alike, "r1")
    expect(coach.main).to_contain_text("These scores are out of date")

    held.pop().continue_()
    expect(coach.main).not_to_contain_text("out of date")
    expect(coach.card("Subskills")).to_be_visible()


def test_the_cohort_sorts_either_way_within_groups_and_shows_who_is_past_a_reference(coach, trained):
    def names(table=0):
        return coach.page.locator(".cohort table").nth(table).get_by_role("link").all_text_contents()

    trained.skill("p9")
    cohort = ok(trained.get("participants"))
    people = cohort["items"] = [person for person in cohort["items"] if re.fullmatch(r"p\d", person["id"])]
    people.sort(key=lambda person: person["skill"]["percentile"]["position"])
    weakest_first = [person["id"] for person in people]
    people[0]["skill"]["percentile"] |= {"value": 0, "low": 0, "high": 0}
    people[0]["skill"]["percentile"] |= {"position": -140, "position_low": -170, "position_high": -110}
    people.append(people[0] | {"id": "newcomer", "skill": None, "contexts": {}})
    coach.page.route("**/participants?limit=1000", lambda route: route.fulfill(json=cohort))
    coach.visit(trained)
    assert names() == [*weakest_first[::-1], "newcomer"]
    coach.field("Order").select_option(label="Weakest first")
    assert names() == [*weakest_first, "newcomer"]
    expect(coach.page.locator("[data-label=Percentile]").first).to_contain_text(
        "\u2212140 (\u2212170 to \u2212110) Below the novice"
    )

    for person in people[:10:2]:
        person["skill"]["group"] = "apart"
    coach.page.reload()
    expect(coach.main).to_contain_text("their scores cannot be compared")
    assert sorted([names(0), names(1)]) == sorted([weakest_first[::2], weakest_first[1::2]])  # as before

    coach.field("Sort by").select_option(label="Name")
    coach.field("Find").fill("p")
    coach.follow("Model")
    coach.page.go_back()
    expect(coach.field("Sort by")).to_have_value("by-name")
    expect(coach.field("Find")).to_have_value("p")
    assert names() == sorted(names())


def test_tables_are_downloaded_and_a_model_is_taken_to_another_domain(coach, service, trained):
    coach.visit(trained)
    for button, table in (("Download scores", "cohort"), ("Download laps", "trials")):
        assert coach.download(button).read_bytes() == trained.get(table, format="csv").content
    [column] = re.findall("the column “(.+?)”", coach.main.inner_text())
    rows = csv.DictReader(trained.get("cohort", format="csv").content.decode("utf-8-sig").splitlines())
    [exported] = [float(row[column]) for row in rows if row["participant"] == "p3"]
    shown = coach.page.get_by_role("row", name="p3").locator("[data-label=Percentile] b")
    assert numbers(shown) == pytest.approx([exported], abs=0.51)
    coach.follow("Model")
    exported = coach.download("Export model 1").read_bytes()

    club = Cohort(service)
    coach.page.goto(f"{service.url}/#domain={club.name}&view=model")
    expect(coach.card("No laps yet")).to_be_visible()
    for content, shown in ((exported[:-100], coach.alert), (exported, coach.card("How far to trust it"))):
        coach.field("Import a model").set_input_files({"name": "model", "mimeType": "", "buffer": content})
        expect(shown).to_be_visible()
    assert ok(club.get())["current_model"] == 1
    trained_at = datetime.fromisoformat(ok(trained.get("models/1"))["created_at"])
    expect(coach.page.locator(".heading")).to_contain_text(
        re.compile(rf"Trained on {trained_at:%b %-d, %Y, %-I:%M}.* Imported on")
    )

    coach.press("Delete this model")
    expect(coach.card("No laps yet")).to_be_visible()
    assert coach.questions == ["Delete model 1? Nobody will have scores until there is another."]
    assert ok(club.get("models"))["items"] == []


def test_training_shows_in_every_view_until_it_ends(coach, trained):
    # So small a cohort is trained before anyone has looked, so its job is played back.
    [job], held = trained.jobs(kind="train"), []
    running = job | {"state": "running", "progress": 0.4, "result": None}
    coach.page.route("**/v1/jobs?*", lambda route: route.fulfill(json={"items": [running]}))
    coach.page.route("**/v1/jobs/*", lambda route: held.append(route))
    coach.visit(trained, view="model")
    expect(coach.page.get_by_role("progressbar")).to_have_attribute("value", "0.4")
    coach.follow("Cohort")
    expect(coach.page.get_by_role("banner")).to_contain_text("Training: 40%")

    while len(held) < 3:  # the model's view and its masthead asked, and now the cohort's masthead does
        coach.page.wait_for_timeout(20)
    for route in held:
        route.fulfill(json=job)
    expect(coach.page.get_by_role("link", name="Model 1 is ready")).to_be_visible()
    expect(coach.page.locator("h1")).to_have_text(trained.name)


def test_a_models_report_says_how_well_it_foretells_ratings(coach, service):
    cohort = Cohort(service, RATED | {"performance": {"metric": "mark", "better": "higher"}})
    for person, number in itertools.product(range(10), range(2)):
        piece = rowing.piece(2 * person + number, power=person % 3 - 1, catch=person / 3 - 1.5)
        ok(cohort.upload(f"r{person}", piece, "lake", metric=f"mark={1 + 0.4 * person}"), 201)
    for person in (10, 11):
        ok(cohort.upload(f"r{person}", rowing.piece(2 * person), "lake"), 201)
    forecast = ok(cohort.get(f"models/{cohort.train()}"))["report"]["forecast"]
    coach.visit(cohort, view="model")
    model, _, duration, metric = numbers(coach.page.locator(".findings li", has_text="foretell a person"))
    expected = [forecast[method] for method in ("model", "duration", "best_metric")]
    assert [model, duration, metric] == pytest.approx(expected, abs=0.0051)
    expect(coach.card("How far to trust it")).to_contain_text("12 participants (only 10 with any mark)")

    coach.page.get_by_text("Choose the references").click()
    coach.field("Experts").select_option("r9")
    coach.follow("Cohort")
    assert coach.questions == ["Your changes to the references are not saved. Discard them?"]
    expect(coach.page.locator(".trust")).to_contain_text("Without seeing any of a person")

    # Entered as a drill, the rating would move the percentile although no subskill uses it.
    coach.page.goto(f"{service.url}/#domain={cohort.name}&view=person&participant=r0&tab=drills")
    expect(coach.field("Drill or test").get_by_role("option")).to_have_text(["Erg watts", "Catch slip"])


def test_the_masthead_follows_a_training_that_starts_after_a_cancelled_one(coach, trained):
    [job], held = trained.jobs(kind="train"), []
    first, second = (job | {"id": name, "state": "running", "progress": 0.4, "result": None} for name in "12")
    coach.page.route("**/v1/jobs?*", lambda route: route.fulfill(json={"items": [first]}))
    coach.page.route("**/v1/jobs/1?*", lambda route: route.fulfill(json=first | {"state": "cancelled"}))
    coach.page.route("**/v1/jobs/2?*", lambda route: held.append(route))
    coach.page.route(re.compile(r"/models\?$"), lambda route: route.fulfill(json=second))
    coach.visit(trained, view="model")
    expect(coach.page.get_by_role("banner")).to_contain_text("Training cancelled")
    coach.button("Train a model").click()
    expect(coach.page.get_by_role("banner")).to_contain_text("Training: 40%")
    while len(held) < 2:  # The view and the masthead each follow it.
        coach.page.wait_for_timeout(20)
    for route in held:
        route.fulfill(json=second | {"state": "failed"})
    expect(coach.page.get_by_role("banner")).to_contain_text("Training failed")


def test_a_drill_that_is_set_aside_says_so_on_its_row_and_progress_ends_on_the_scores(coach, service):
    cohort = rowers(service, people=8)
    for person in range(8):
        ok(cohort.post(f"participants/r{person}/metrics", {"values": {"erg_watts": 255 + 11 * person}}), 201)
    cohort.train()
    coach.person(cohort, "r0", tab="drills")
    for watts, said in (("34000", "Saved, but not used"), ("340", "Saved. Power went from")):
        coach.field("Result").fill(watts)
        coach.press("Save result")
        expect(coach.card("Enter a result")).to_contain_text(said)
    warned = coach.card("Results so far").get_by_role("row").filter(has_text="if it is a typo")
    expect(warned).to_contain_text(["34000"])
    assert warned.count() == 1

    coach.follow("Report")
    score = coach.page.locator(".subskills li", has_text="Power").locator(".number b").inner_text()
    expect(coach.page.get_by_role("img", name=re.compile(f"^Power: from .* to {score}$"))).to_be_visible()
    expect(coach.card("Progress")).to_contain_text("also use what came after the last trial")
