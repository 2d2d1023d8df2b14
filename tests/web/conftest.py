import shutil
from contextlib import ExitStack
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


_running = ExitStack()


@cache
def driver():
    return _running.enter_context(sync_playwright())


@cache
def launched(name):
    if name == "firefox":  # the system's own build, over WebDriver BiDi
        return driver().firefox.launch(channel="moz-firefox", executable_path=program("firefox-esr"))
    return driver().chromium.launch(executable_path=program("chromium"), args=OFFLINE)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """Browsers last for this folder alone: Playwright's event loop keeps other tests from starting one."""
    if nextitem is None or nextitem.path.parent != item.path.parent:
        _running.close()
        driver.cache_clear()
        launched.cache_clear()


@pytest.fixture
def coach(request, service):
    browser = launched(getattr(request, "param", "chromium"))
    with browser.new_context(viewport=DESK, locale="en-US", timezone_id="UTC") as context:
        coach = Coach(context.new_page(), service.url)
        yield coach
        assert coach.faults == []
