"""A coach at the page."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.harness import rowing
from tests.harness.deployment import PATIENCE

DESK, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
MARKUP = "<img src=x onerror=alert(1)>"

RATED = rowing.SPEC | {
    "metrics": rowing.SPEC["metrics"] | {"mark": {"better": "higher", "minimum": 1, "maximum": 5}},
    "conditions": {"water": {"values": ["calm", "rough"]}, "wind": {"unit": "m/s"}},
}

in_both_browsers = pytest.mark.parametrize("coach", ["chromium", "firefox"], indirect=True)

expect.set_options(timeout=PATIENCE * 1000 / 3)


class Coach:
    """`faults` gathers whatever the page should never do: throw, break its policy, or call another server."""

    def __init__(self, page, url):
        self.page, self.url, self.faults = page, url, []
        self.main = page.get_by_role("main")
        page.set_default_timeout(PATIENCE * 1000 / 3)
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", self._heard)
        page.on("request", self._requested)
        page.on("dialog", self._asked)
        self.questions, self.agrees = [], True

    def _heard(self, message):
        # The API's refusals are logged too, and the page is meant to show those.
        if message.type == "error" and not message.location["url"].startswith(f"{self.url}/v1/"):
            self.faults.append(message.text)

    def _requested(self, request):
        if not request.url.startswith((f"{self.url}/", "data:", "blob:")):
            self.faults.append(request.url)

    def _asked(self, dialog):
        """Records the question, and answers it as `agrees` says. The page has no use for an alert."""
        (self.faults if dialog.type == "alert" else self.questions).append(dialog.message)
        dialog.accept() if self.agrees else dialog.dismiss()

    def sign_in(self, key, **route):
        self.page.goto(f"{self.url}/#{urlencode(route)}")
        self.page.get_by_label("Key").fill(key)
        self.page.keyboard.press("Enter")

    def leave(self):
        """Back to the sign-in form, without the cost of loading the page's modules again."""
        self.page.unroute_all(behavior="ignoreErrors")
        self.questions, self.agrees = [], True
        self.page.set_viewport_size(DESK)
        self.page.evaluate("() => { sessionStorage.clear(); dispatchEvent(new Event('redraw')); }")

    def visit(self, cohort, key=None, **route):
        """Signs in at an address within the cohort, and waits for all of it."""
        self.sign_in(key or cohort.deployment.key, domain=cohort.name, **route)
        expect(self.button("Sign out")).to_be_visible()
        self.settle()

    def person(self, cohort, participant, **route):
        self.visit(cohort, view="person", participant=participant, **route)

    def report(self, cohort, participant, **route):
        self.person(cohort, participant, tab="report", **route)

    def choose(self, files):
        """Picks files, given as pairs of name and content."""
        payloads = [{"name": name, "mimeType": "text/plain", "buffer": body} for name, body in files]
        self.page.get_by_label("Choose files").set_input_files(payloads)
        self.settle()

    def press(self, name):
        self.button(name).click()
        self.settle()

    def field(self, label):
        return self.main.get_by_label(label, exact=True)

    def download(self, button):
        with self.page.expect_download() as download:
            self.button(button).click()
        return download.value.path()

    @property
    def alert(self):
        return self.page.get_by_role("alert")

    def follow(self, name):
        """Clicks a link to another view, and waits for all of that."""
        shown = self.page.locator("h1").element_handle()
        self.page.get_by_role("link", name=name, exact=True).first.click()
        shown.wait_for_element_state("hidden")
        self.settle()

    def reload(self):
        self.page.reload()
        expect(self.page.locator("h1")).to_be_visible()
        self.settle()

    def settle(self):
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def card(self, heading):
        return self.page.locator("section", has=self.page.get_by_role("heading", name=heading, exact=True))

    def printed_pages(self, paper="A4"):
        return len(re.findall(rb"/Type\s*/Page\b", self.page.pdf(format=paper)))

    def fits_a_phone(self):
        """Nothing has to be scrolled sideways, neither the page nor a table in it."""
        self.page.set_viewport_size(PHONE)
        scrolling = "all => all.filter(one => one.scrollWidth > one.clientWidth).length"
        fits = self.page.locator("html, .scroll").evaluate_all(scrolling) == 0
        self.page.set_viewport_size(DESK)
        return fits


def numbers(locator):
    return [
        float(each) for each in re.findall(r"-?\d+(?:\.\d+)?", locator.inner_text().replace("\u2212", "-"))
    ]
