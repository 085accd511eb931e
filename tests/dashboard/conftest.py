import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.visitor import PATIENCE_MS, Visitor
from tests.ops.workers import working

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# Playwright keeps an event loop running in this thread, so it must stop with this package.
@pytest.fixture(scope="package")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def context(browser):
    return browser.new_context(viewport={"width": 1280, "height": 1000}, timezone_id="Asia/Tokyo")


@pytest.fixture(scope="package")
def open_server():
    with working(NEARWISE_MAX_BODY_BYTES="1MB") as server:
        yield server


@pytest.fixture
def server(open_server):
    """A service with no key and nothing in it."""
    for kind in ("models", "fleets", "monitors"):
        for resource in open_server.call("GET", kind)[kind]:
            open_server.call("DELETE", f"{kind}/{resource['name']}")
    return open_server


@pytest.fixture(scope="package")
def tab(context, open_server):
    """Shared, since loading the chart library costs more than most tests."""
    with Visitor(context, open_server) as visitor:
        yield visitor


@pytest.fixture
def user(tab, server):
    yield tab
    tab.leave()
