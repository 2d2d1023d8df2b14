import shutil
from contextlib import ExitStack
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from tests.web.coach import DESK, Coach

CHROMIUM_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FIREFOX_WITHOUT_SPARE_PROCESSES = {
    "browser.newtab.preload": False,
    "browser.newtabpage.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


@pytest.fixture(scope="session")
def service(embedded_service):
    """The page is the same in both modes."""
    return embedded_service


_running, _idle = ExitStack(), {}


@cache
def driver():
    return _running.enter_context(sync_playwright())


@cache
def launched(name):
    if name == "firefox":  # the system's own build, over WebDriver BiDi
        return driver().firefox.launch(
            channel="moz-firefox",
            executable_path=program("firefox-esr"),
            firefox_user_prefs=FIREFOX_WITHOUT_SPARE_PROCESSES,
        )
    return driver().chromium.launch(executable_path=program("chromium-headless-shell"), args=CHROMIUM_OFFLINE)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """Browsers last for this folder alone: Playwright's event loop keeps other tests from starting one."""
    if nextitem is None or nextitem.path.parent != item.path.parent:
        _running.close()
        _idle.clear()
        driver.cache_clear()
        launched.cache_clear()


@pytest.fixture
def coach(request, service):
    """At the tab that the last test left, unless that one failed. A new tab costs as much as most tests."""
    name, failures = getattr(request, "param", "chromium"), request.session.testsfailed
    coach = _idle.pop(name, None) or Coach(
        launched(name).new_page(viewport=DESK, locale="en-US", timezone_id="UTC"), service.url
    )
    yield coach
    coach.leave()
    assert coach.faults == []
    if request.session.testsfailed == failures:
        _idle[name] = coach
