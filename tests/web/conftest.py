import shutil
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from tests.web.coach import DESK, Coach

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


@pytest.fixture(scope="session")
def service(embedded_service):
    """The page is the same in both modes."""
    return embedded_service


# Not for the session: while Playwright runs, its event loop keeps other tests from starting theirs.
@pytest.fixture(scope="module")
def launch():
    @cache
    def started(name):
        if name == "firefox":  # the system's own build, over WebDriver BiDi
            return playwright.firefox.launch(channel="moz-firefox", executable_path=program("firefox-esr"))
        return playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)

    with sync_playwright() as playwright:
        yield started


@pytest.fixture
def coach(request, launch, service):
    browser = launch(getattr(request, "param", "chromium"))
    with browser.new_context(viewport=DESK, locale="en-US", timezone_id="UTC") as context:
        coach = Coach(context.new_page(), service.url)
        yield coach
        assert coach.faults == []
