import re
from statistics import median

import pytest
from playwright.sync_api import expect

from tests.dashboard.samples import TAGS, minute_of, readings, typed, watched_pump
from tests.servers import wait_until

CHART = "Severity and trends"


@pytest.fixture(autouse=True)
def pump(user):
    watched_pump(user.server)
    user.open("monitors/pump")
    user.press("All")
    expect(user.page.get_by_label("From", exact=True)).to_have_value("2025-03-01 00:00:00")


def drawn(user):
    return {trace["name"]: trace for trace in user.traces(CHART)}


def test_the_chart_follows_the_readings_into_an_alarm(user):
    call, page = user.server.call, user.page
    stored = call("GET", "monitors/pump/readings")["readings"]
    lines = wait_until(lambda: drawn(user))
    assert lines["score"]["y"] == [reading["score"] for reading in stored]
    assert lines["limit"]["y"] == [reading["limit"] for reading in stored]
    assert lines["flow"]["y"] == [reading["values"]["flow"] for reading in stored]
    assert lines["severity"]["y"] == [reading["severity"] for reading in stored]
    expect(user.stat("State")).to_have_text("Normal")

    call("POST", "monitors/pump/readings", readings(1000, 1030, "speed"))
    expect(user.stat("State")).to_have_text("Alarm")
    expect(page).to_have_title("ALARM · pump · nearwise")
    expect(user.card("Alarms").locator("tbody tr").first).to_contain_text("Open")
    wait_until(lambda: len(drawn(user)["score"]["y"]) == 1030, "the new scores")
    assert next(name for name in drawn(user) if name in TAGS) == "speed"

    user.press("Remove the trend of speed")
    wait_until(lambda: "speed" not in drawn(user), "the trend to go")
    page.get_by_label("Tag to add").select_option("speed")
    user.press("Add trend")
    wait_until(lambda: list(drawn(user))[-1] == "speed", "the trend to return")

    user.press("1 h")
    wait_until(lambda: drawn(user)["score"]["x"][0] == "2025-03-01T16:09:00.000", "an hour")
    user.press("Earlier")
    wait_until(lambda: drawn(user)["score"]["x"][0] == "2025-03-01T15:39:00.000", "the slide")
    expect(user.card(CHART)).to_contain_text("Held still")


def test_an_alarm_is_explained_acknowledged_and_labelled(user):
    details, call = user.card("Alarm details"), user.server.call
    expect(details).to_contain_text("Alarm 3: unknown fault")
    assert user.rows("Alarm details")[0][0] == "flow"
    similar = wait_until(lambda: user.rows("Alarm details", 1))
    assert [episode[0] for episode in similar] == ["alarm 1, not labelled", "alarm 2, not labelled"]

    user.page.mouse.click(*user.on_timeline(0.63))
    expect(details).to_contain_text("Alarm 2: unknown fault")
    assert user.rows("Alarm details")[0][0] == "pressure"
    user.press("Acknowledge alarm 2", details)
    expect(details).to_contain_text("Acknowledged")
    alarms = call("GET", "monitors/pump/alarms")["alarms"]
    assert [alarm["acknowledged"] for alarm in alarms] == [False, True, False]

    user.press("Label alarm 2")
    user.submit("Save", Label="blocked filter")
    expect(details).to_contain_text("Alarm 2: blocked filter")
    user.press("Remove blocked filter", user.card("Labels"))
    user.submit("Remove")
    expect(user.card("Labels")).to_contain_text("No faults are labelled")
    assert call("GET", "monitors/pump/labels") == {"labels": []}

    user.page.get_by_label("Only unacknowledged").check()
    expect(user.card("Alarms").locator("tbody tr")).to_have_count(2)
    user.press("Acknowledge these 2")
    expect(user.card("Alarms")).to_contain_text("All are acknowledged")


def test_a_dragged_range_is_labelled_searched_and_zoomed(user):
    user.drag(0.46, 0.40)
    user.press("Label a fault")
    user.expected.add(422)
    user.submit("Save", Label="unknown")
    expect(user.dialog.get_by_role("alert")).to_contain_text("unknown")
    user.submit("Save", Label="drifting meter")
    expect(user.card("Labels")).to_contain_text("drifting meter")
    (label,) = user.server.call("GET", "monitors/pump/labels")["labels"]
    assert [minute_of(label["start"]), minute_of(label["end"])] == pytest.approx([400, 460], abs=2)

    user.drag(0.805, 0.855)
    user.press("Find similar")
    found = user.card("Similar stretches")
    expect(found.locator("tbody tr").nth(1)).to_contain_text("drifting meter")
    for match in (2, 3):
        found.get_by_label(f"Match {match}").uncheck()
    wait_until(lambda: len(user.traces("Similar stretches")) == 2 * 3, "two stretches of 3 tags")
    user.press("Label the 2 ticked")
    user.submit("Save")
    expect(user.toast).to_contain_text("Saved 1 label")
    assert user.server.call("GET", "monitors/pump/alarms/3")["label"] == "drifting meter"
    user.press("Zoom in")
    wait_until(lambda: 48 <= len(drawn(user)["score"]["y"]) <= 52, "the zoom")


def test_a_range_typed_in_local_time_joins_the_baseline(user):
    page = user.page
    start, end = (page.get_by_label(name, exact=True) for name in ("From", "To"))
    page.get_by_label("Time zone").select_option("local")
    expect(start).to_have_value("2025-03-01 09:00:00")
    for wrong in ("soon", "2025-02-30 10:00", "2025-03-09"):
        start.fill(wrong)
        expect(user.button("Set as baseline")).to_be_hidden()
    start.fill("2025-03-01 17:20")
    end.fill("2025-03-01 18:59")
    user.press("Set as baseline")
    user.dialog.get_by_label("Add to the baseline").check()
    expect(user.dialog).to_contain_text("cannot show a false-alarm rate")
    user.submit("Set baseline")
    expect(user.toast).to_contain_text("The baseline has 500 readings")
    ranges = user.server.call("GET", "monitors/pump/baseline")["ranges"]
    minutes = [(minute_of(each["start"]), minute_of(each["end"])) for each in ranges]
    assert minutes == [(0, 399), (500, 599)]


def test_errors_quote_local_times(user):
    user.expected.add(422)
    user.page.get_by_label("Time zone").select_option("local")
    user.select("2025-02-01 09:00", "2025-02-01 10:00")
    user.press("Mark as normal", user.card(CHART))
    problem = user.dialog.get_by_role("alert")
    expect(problem).to_contain_text("2025-02-01 09:00:00 to 2025-02-01 10:00:00")
    expect(user.button("Mark as normal", user.dialog)).to_be_disabled()


def test_an_explanation_can_be_checked_against_the_trend(user):
    call = user.server.call
    alarm, bands = (
        call("GET", "monitors/pump/alarms/3"),
        call("GET", "monitors/pump/baseline")["bands"],
    )
    span = {"start": alarm["start"], "end": alarm["end"]}
    during = call("GET", "monitors/pump/readings", params=span)["readings"]
    expect(user.card("Alarm details")).to_contain_text("Alarm 3")
    _, worst, _, usual, _ = user.rows("Alarm details")[0]
    value, time = float(worst[:-19]), worst[-19:].replace(" ", "T")
    (reading,) = (each for each in during if each["time"].startswith(time))
    assert reading["values"]["flow"] == pytest.approx(value, abs=0.01)
    assert usual.endswith("{low:.4g} to {high:.4g}".format(**alarm["tags"][0]["usual"]))

    on_flow = wait_until(lambda: {s["type"]: s for s in user.shapes() if s["yref"] == "y3"})
    band, ring = on_flow["rect"], on_flow["circle"]
    assert (band["y0"], band["y1"]) == (bands["flow"]["low"], bands["flow"]["high"])
    assert (ring["xanchor"], ring["yanchor"]) == (f"{time}.000", reading["values"]["flow"])


def test_a_trend_has_its_expected_values_and_the_difference(user):
    stored = user.server.call("GET", "monitors/pump/readings?expected=true")["readings"]
    on_flow = wait_until(lambda: [t for t in user.traces(CHART) if t["yaxis"] == "y3"])
    assert [trace["name"] for trace in on_flow] == ["expected", "flow"]
    assert on_flow[0]["y"] == [reading["expected"]["flow"] for reading in stored]
    user.page.get_by_label("What the trends show").select_option("residuals")
    residuals = wait_until(lambda: drawn(user).get("flow: actual less expected"))["y"]
    assert median(residuals[400:460]) == pytest.approx(2, abs=0.2)
    assert median(residuals[460:600]) == pytest.approx(0, abs=0.1)


def test_a_half_typed_time_outlasts_a_refresh(user):
    start = user.page.get_by_label("From", exact=True)
    start.fill("2025-03-01 07:")
    start.blur()
    user.server.call("POST", "monitors/pump/readings", readings(1000, 1010))
    wait_until(lambda: len(drawn(user).get("score", {}).get("y", [])) == 1010, "the refresh")
    expect(start).to_have_value("2025-03-01 07:")
    user.press("Clear")
    expect(start).to_have_value("2025-03-01 00:00:00")


def test_a_small_move_in_a_large_value_shows(user):
    def barometric(table):
        return table | {"rows": [[1011 + value / 10 for value in row] for row in table["rows"]]}

    call = user.server.call
    call("POST", "monitors/air/readings", barometric(readings(0, 400)))
    normal = {"start": typed(0), "end": typed(399)}
    call("PUT", "monitors/air/baseline", {"ranges": [normal]})
    call("POST", "monitors/air/readings", barometric(readings(400, 430, "pressure")))
    user.open("monitors/air")
    expect(user.card("Open alarm")).to_contain_text("Mostly pressure")
    expect(user.card("Alarm details")).to_contain_text("Alarm 1")
    blamed = call("GET", "monitors/air/alarms/1")["tags"][0]
    _, worst, expected, usual, _ = (text.replace(",", "") for text in user.rows("Alarm details")[0])
    assert float(worst[:-19]) == pytest.approx(blamed["value"], abs=0.006)
    assert float(expected) == pytest.approx(blamed["expected"], abs=0.006)
    assert float(usual.split(" to ")[1]) == pytest.approx(blamed["usual"]["high"], abs=0.006)
    expect(user.card(CHART)).to_contain_text(re.compile(r"usual 1,011\.\d+ to 1,012\.\d+"))
    user.page.mouse.move(*user.on_timeline(0.5))
    expect(user.page.locator(".hoverlayer")).to_contain_text(re.compile(r"flow : 1,01\d\.\d\d"))


def test_a_thinned_trend_keeps_its_spikes(user):
    more = readings(1000, 4000)
    more["rows"][1500][0], more["rows"][1501][0] = 77.0, -55.0
    user.server.call("POST", "monitors/pump/readings?verdicts=false", more)
    expect(user.card(CHART)).to_contain_text("Thinned")
    wait_until(lambda: {77, -55} <= set(drawn(user)["flow"]["y"]), "the spikes", seconds=60)
    assert len(drawn(user)["flow"]["y"]) <= 1500
    assert None not in drawn(user)["flow"]["y"]


def test_the_page_says_when_the_service_is_away_and_resumes_by_itself(user):
    user.expected |= {"net", 503}
    problem = user.page.locator("main").get_by_role("alert")
    user.server.kill()
    try:
        expect(problem).to_contain_text("The service does not answer")
        expect(user.page.locator(".cards")).to_have_css("filter", "grayscale(1)")
        user.press("Acknowledge alarm 2", user.card("Alarms"))
        expect(user.toast).to_contain_text("The service does not answer")
    finally:
        with user.page.expect_response(lambda reply: reply.url.endswith("/events") and reply.ok):
            user.server.start()
    expect(problem).to_be_hidden()
    user.server.call("POST", "monitors/pump/readings", readings(1000, 1030, "speed"))
    expect(user.stat("State")).to_have_text("Alarm")
