import re

from playwright.sync_api import expect

from tests.harness.cohorts import Cohort, ok, rowers
from tests.harness.deployment import PATIENCE


def test_a_key_is_taken_to_its_own_domain_and_is_told_why_it_fails(coach, service):
    cohort = Cohort(service)
    key = ok(service.http.post("/v1/keys", json={"name": "coach", "domains": [cohort.name]}), 201)
    coach.sign_in("wrong", domain="baseball", view="person", participant="someone")
    expect(coach.alert).to_contain_text("unknown")

    coach.page.get_by_label("Key").fill(f" {key['key']} ")
    coach.button("Sign in").click()
    expect(coach.main).to_contain_text("No laps yet")
    expect(coach.main).to_contain_text(f"This key has no domain “baseball”, so this is {cohort.name}")
    expect(coach.page.get_by_label("Domain", exact=True).get_by_role("option")).to_have_text([cohort.name])
    assert cohort.name in coach.page.url
    assert key["key"] not in coach.page.url
    assert coach.page.evaluate("[localStorage.length, document.cookie]") == [0, ""]

    coach.settle()
    assert service.http.delete(f"/v1/keys/{key['id']}").is_success
    coach.page.get_by_role("link", name="Model").click()
    expect(coach.alert).to_contain_text("You were signed out. The key was revoked")
    expect(coach.button("Sign in")).to_be_visible()


def test_a_persons_key_is_made_on_their_page_and_opens_on_it_with_nothing_else(coach, trained):
    coach.person(trained, "p3", tab="keys")
    coach.field("They can").select_option("write")
    coach.press("Make a key")
    key = coach.field("The new key").input_value()
    expect(coach.card("Their keys")).to_contain_text("Expires on")
    coach.button("Sign out").click()
    expect(coach.button("Sign in")).to_be_visible()

    refused = []
    coach.page.on("response", lambda response: response.status < 400 or refused.append(response.url))
    coach.visit(trained, key, view="person", participant="p4")
    expect(coach.page.locator("h1")).to_have_text("p3")
    expect(coach.page.locator(".summary")).to_be_visible()
    expect(coach.field("Against")).to_have_value("against=expert")
    expect(coach.page.get_by_role("banner").get_by_role("link")).to_have_text(["p3", "Add files"])
    for view in ("Report", "Laps", "Drills", "Lessons", "Files", "Debrief", "Add files"):
        coach.follow(view)
        assert not re.search(r"\bp[0-24-9]\b", coach.main.inner_html()), view
        expect(coach.main.locator("a[href*='view=model'], a[href*='view=contexts']")).to_have_count(0)
    expect(coach.field("Participant for all")).to_have_count(0)
    assert refused == []

    coach.button("Sign out").click()
    expect(coach.button("Sign in")).to_be_visible()
    coach.person(trained, "p3", tab="keys")
    coach.press("Revoke")
    expect(coach.card("Their keys")).to_contain_text("None yet")
    assert trained.deployment.client(key).get("/v1/keys/current").status_code == 401


def test_a_read_key_can_compare_trials_without_a_model_and_is_offered_no_change(coach, service):
    cohort = rowers(service, people=2)
    key = ok(service.http.post("/v1/keys", json={"name": "athlete", "scope": "read"}), 201)["key"]
    coach.report(cohort, "r0", key=key)
    expect(coach.page.get_by_role("banner")).to_contain_text("Read-only key")
    expect(coach.card("No model yet")).to_contain_text("add 6 more")

    coach.follow("Trials")
    coach.page.get_by_label("Against").select_option("other=r1")
    expect(coach.main).to_contain_text("r1: ")
    # r0 is the weaker all along the course.
    expect(coach.page.locator("p.gap")).to_contain_text("behind")
    assert all("lost" in row for row in coach.page.locator(".gain-bars li").all_text_contents())
    expect(coach.button("Exclude")).to_have_count(0)
    assert coach.fits_a_phone()

    coach.follow("Files")
    expect(coach.page.locator(".files > li")).to_have_count(2)
    expect(coach.main.locator("input, button")).to_have_count(0)
    for view in ("Drills", "Lessons", "Add files", "Contexts"):
        coach.follow(view)
        expect(coach.main).to_contain_text("This key can only read")
        expect(coach.main.locator("input:enabled, button")).to_have_count(0)


def test_the_api_reference_works_with_nothing_from_outside(coach, service):
    answer = coach.page.goto(f"{service.url}/docs")
    assert answer.headers["content-security-policy"].startswith("default-src 'none'")
    for part in ('[data-path="/healthz"]', ".try-out__btn", ".execute"):
        coach.page.locator(part).click(timeout=PATIENCE * 1000)  # it draws every endpoint first
    expect(coach.page.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")


def test_only_the_pages_own_files_are_served(service):
    assert service.http.get("/static/main.js").headers["content-type"].startswith("text/javascript")
    for path in ("/static/%2e%2e/endpoints.py", "/static/core", "/static/%00", "/swagger/none.js"):
        assert service.http.get(path).status_code == 404, path
