"""A tag creeps away from the baseline, and someone accepts that."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.samples import readings, typed
from tests.servers import wait_until

CHART = "Severity and trends"
RISE = 1.2


def crept(start, end, biased=None):
    """The pressure rises from minute 400 to minute 1,400, and stays there."""
    table = readings(start, end, biased)
    for minute, row in enumerate(table["rows"], start):
        row[1] += RISE * min(1, (minute - 400) / 1000)
    return table


@pytest.fixture(autouse=True)
def pump(user):
    call = user.server.call
    call("PUT", "monitors/pump", {"false_alarm_rate": 0.001, "open_after": 8})
    call("POST", "monitors/pump/readings", readings(0, 400))
    call("PUT", "monitors/pump/baseline", {"ranges": [{"start": typed(0), "end": typed(399)}]})
    call("POST", "monitors/pump/readings", crept(400, 1500))
    user.open("monitors/pump")
    expect(user.stat("State")).to_have_text("Drift")


def test_a_drift_is_shown_apart_from_an_alarm_on_top_of_it(user):
    page, listed = user.page, user.card("Alarms").locator("tbody td:nth-child(3)")
    expect(page).to_have_title("DRIFT · pump · nearwise")
    expect(user.card("Open drift")).to_contain_text("Mostly pressure")
    user.press("pressure", user.card("Drift"))
    assert user.rows("Drift")[0][0].startswith("pressure")
    (trend,) = wait_until(lambda: [t for t in user.traces(CHART) if t["name"] == "pressure: drift"])
    assert sum(trend["y"][:25]) / 25 == pytest.approx(0, abs=0.3)
    assert sum(trend["y"][-15:]) / 15 == pytest.approx(RISE, abs=0.3)

    user.server.call("POST", "monitors/pump/readings", crept(1500, 1530, "speed"))
    expect(user.stat("State")).to_have_text("Alarm")
    expect(user.card("Open alarm")).to_contain_text("speed")
    user.press("Acknowledge alarm 2", user.card("Open alarm"))
    expect(page).to_have_title("DRIFT · pump · nearwise")
    expect(listed).to_contain_text(["unknown fault", "Drift unknown cause"])
    page.get_by_label("Kind of alarm").select_option("drift")
    expect(listed).to_have_count(1)
    expect(listed).to_contain_text("Drift")


def test_a_drift_is_accepted_and_that_is_undone(user):
    call = user.server.call
    user.press("Accept the drift", user.card("Open drift"))
    offset = call("GET", "monitors/pump/drift")["offsets"]["pressure"]
    expect(user.dialog.locator("tbody tr").first).to_contain_text(f"+{offset:.3g}")
    user.submit("Accept")
    expect(user.card("Open drift")).to_have_count(0)
    expect(user.card("Labels")).to_contain_text(f"drift acceptedpressure +{offset:.3g}")
    call("POST", "monitors/pump/readings", crept(1500, 1600))
    expect(user.stat("State")).to_have_text("Normal")

    user.press("Remove the acceptance", user.card("Labels"))
    user.submit("Remove")
    expect(user.card("Labels")).to_contain_text("No faults are labelled")
    call("POST", "monitors/pump/readings", crept(1600, 1700))
    expect(user.stat("State")).to_have_text("Drift")
