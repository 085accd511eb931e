"""The demo, behind a key."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.samples import observations, save
from tests.dashboard.visitor import Visitor
from tests.ops.workers import working

API_KEY, READ_KEY = "writes-and-reads", "only-reads"
PLANT = "monitors/simulated-plant"
CHANGES = re.compile(
    "upload|delete|label|accept|acknowledge|baseline|remove|mark|rename|rescore|shelv|settings",
    re.IGNORECASE,
)


@pytest.fixture(scope="module")
def server():
    with working(None, "--demo", NEARWISE_API_KEY=API_KEY, NEARWISE_READ_KEY=READ_KEY) as server:
        yield server


@pytest.fixture
def user(context, server):
    """A new tab, which has no key yet."""
    with Visitor(context, server) as visitor:
        visitor.expected.add(401)
        yield visitor


def test_the_read_key_sees_everything_and_is_offered_no_change(user, tmp_path):
    page = user.page
    user.open("models/demo")
    for wrong in ("guess", "ключ"):
        user.submit("Continue", Key=wrong)
        expect(user.dialog.get_by_role("alert")).to_contain_text("That key is wrong")
    user.submit("Continue", Key=READ_KEY)
    expect(page.get_by_text("Read-only")).to_be_visible()
    expect(user.card("Hardest rows")).to_contain_text("Neighbours say")
    expect(user.card("Neighbours")).to_contain_text("Share of distance")
    changes = page.locator("button:visible").filter(has_text=CHANGES)
    expect(changes).to_have_count(0)

    user.open(PLANT)
    expect(user.card("Alarm details")).to_contain_text("Similar episode")
    user.drag(0.2, 0.4)
    expect(user.button("Find similar")).to_be_visible()
    expect(changes).to_have_count(0)
    user.drop(save(tmp_path / "parts.csv", observations()))
    expect(user.toast).to_contain_text("The read key cannot upload")

    user.press("Forget key")
    user.submit("Continue", Key=API_KEY)
    user.press("Acknowledge alarm 1", user.card("Alarms"))
    expect(user.card("Alarms")).to_contain_text("Acknowledged")
    assert changes.count() > 0


def test_the_reference_sends_the_dashboards_key(user):
    page = user.page
    page.goto(f"{user.server.url}/docs")
    user.submit("Continue", Key=READ_KEY)
    route = page.locator(".opblock-get").filter(has=page.locator('[data-path="/v1/models"]'))
    route.locator(".opblock-summary-control").click()
    route.locator(".try-out__btn").click()
    route.locator(".execute").click()
    expect(route.locator(".live-responses-table")).to_contain_text('"demo"')
    page.get_by_role("link", name="Dashboard").click()
    expect(page.get_by_role("link", name="simulated-plant")).to_be_visible()


def test_on_a_dark_phone_nothing_overflows_and_a_finger_picks_a_range(browser, server):
    size = {"width": 360, "height": 740}
    context = browser.new_context(viewport=size, has_touch=True, color_scheme="dark")
    with context, Visitor(context, server) as user:
        user.expected.add(401)
        user.open()
        user.submit("Continue", Key=API_KEY)
        user.page.get_by_role("link", name="demo").click()
        expect(user.card("Hardest rows")).to_contain_text("Neighbours say")
        expect(user.card("Map").locator(".point").first).to_be_attached()
        assert not user.overflows()

        user.open(PLANT)
        expect(user.card("Alarm details")).to_contain_text("Similar episode")
        points = [user.on_timeline(share) for share in (0.3, 0.4, 0.5, 0.6)]
        session = context.new_cdp_session(user.page)
        for step, (x, y) in enumerate(points):
            kind = "touchMove" if step else "touchStart"
            session.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]}
            )
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(user.button("Label a fault")).to_be_visible()
        assert not user.overflows()
