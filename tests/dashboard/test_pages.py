import pytest
from playwright.sync_api import expect

from tests.dashboard.samples import observations, readings, watched_pump
from tests.dashboard.visitor import Visitor

SCRIPT = "<script>alert(1)</script>"
IMAGE = "<img src=x onerror=alert(1)>"
LINK = '<a href="x">R&amp;D</a> %{x}'
MARKUP = "main :is(script, img, b), .chart a"


def test_a_models_labels_features_and_ids_stay_text(user):
    table = observations(labels=(SCRIPT, IMAGE, LINK), features=(LINK, "__proto__", "<b>"))
    table["ids"] = [f"<b>/{id}?#%" for id in table["ids"]]
    user.server.call("POST", "models/odd/observations?publish=true", table)
    user.open("models/odd")
    for label in (SCRIPT, IMAGE, LINK):
        expect(user.button(label, user.card("Map"))).to_be_visible()
    expect(user.card("Features that matter")).to_contain_text(LINK)
    expect(user.card("Neighbours").locator(".subject strong")).to_have_text("<b>/row-0?#%")

    points = user.card("Map").locator(".point")
    expect(points).to_have_count(2 * 151)
    heights = user.traces("Map")[0]["y"]
    topmost = max(range(2, 150, 3), key=heights.__getitem__)
    points.nth(topmost).hover(force=True)
    expect(user.card("Map").locator(".hovertext")).to_contain_text(LINK)
    expect(user.page.locator(MARKUP)).to_have_count(0)


def test_a_monitors_tags_and_faults_stay_text(user):
    watched_pump(user.server, [LINK, IMAGE, "<b>", "constructor"])
    user.open("monitors/pump")
    user.press("Label alarm 3")
    user.submit("Save", Label=SCRIPT)
    expect(user.card("Alarm details")).to_contain_text(f"Alarm 3: {SCRIPT}")
    chart = user.page.locator(".brush .chart")
    expect(chart).to_contain_text(SCRIPT[:16])
    expect(chart).to_contain_text(LINK)
    user.page.mouse.move(*user.on_timeline(0.7))
    expect(chart.locator(".hoverlayer")).to_contain_text(LINK)
    expect(user.page.locator(MARKUP)).to_have_count(0)


def test_empty_and_missing_things_say_what_to_do(user):
    user.expected.add(404)
    user.server.call("PUT", "models/new", {})
    user.server.call("PUT", "monitors/new", {})
    user.server.call("POST", "models/one/observations", {"features": {"flow": 1}})
    advice = {
        "models/new": "Drop a file of labelled rows here",
        "monitors/new": "Drop a historian's export here",
        "models/one": "It is the only row",
        "models/absent": "There is no model named absent",
        "monitors/absent": "There is no monitor named absent",
        "elsewhere": "There is no such page",
    }
    for place, text in advice.items():
        user.open(place)
        expect(user.page.get_by_text(text)).to_be_visible()
        expect(user.page.locator(".error:visible")).to_have_count(0)


def test_a_long_watch_list_begins_with_the_worst_and_is_filtered(user):
    watched_pump(user.server)
    user.server.call("POST", "monitors/pump/readings", readings(1000, 1030, "speed"))
    for number in range(26):
        user.server.call("PUT", f"monitors/line-{number}", {})
    user.open()
    names = user.card("Monitors").get_by_role("link")
    expect(names).to_have_text(["pump", *(f"line-{number}" for number in range(24))])
    assert "speed, since 2025-03-01 16:4" in user.rows("Monitors")[0][3]
    expect(user.page).to_have_title("1 IN ALARM · nearwise")
    user.press("No baseline 26")
    user.page.get_by_label("Filter by name").fill("LINE-2")
    expect(names).to_have_text(["line-2", *(f"line-{number}" for number in range(20, 26))])


@pytest.mark.parametrize("path", ["/", "/docs", "/static/main.js", "/static/plotly.min.js"])
def test_files_are_revalidated_and_may_load_only_from_the_service(server, path):
    reply = server.http.get(path)
    assert reply.status_code == 200
    assert reply.headers["cache-control"] == "no-cache"
    rules = [rule.split() for rule in reply.headers["content-security-policy"].split(";")]
    assert ["default-src", "'none'"] in rules
    assert ["script-src", "'self'"] in rules
    sources = {source for _, *allowed in rules for source in allowed}
    assert sources <= {"'none'", "'self'", "'unsafe-inline'", "data:"}
    assert (
        server.http.get(path, headers={"If-None-Match": reply.headers["etag"]}).status_code == 304
    )


def test_only_the_pages_files_are_served(server):
    for path in ("/static/absent.js", "/static/%2e%2e/files.py", "/static/widgetbundle.js"):
        assert server.http.get(path).status_code == 404


def test_a_console_error_fails_a_test(context, server):
    visitor = Visitor(context, server)
    with visitor.page.expect_console_message():
        visitor.page.evaluate("console.error('broken')")
    with pytest.raises(AssertionError, match="broken"), visitor:
        pass
