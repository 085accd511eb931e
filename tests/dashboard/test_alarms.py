"""Handling a monitor's alarms: choosing, ranking, acknowledging and shelving them."""

import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.dashboard.samples import readings, watched_pump
from tests.servers import wait_until


@pytest.fixture(autouse=True)
def pump(user):
    watched_pump(user.server)
    user.open("monitors/pump")
    expect(user.card("Alarm details")).to_contain_text("Alarm 3")


def numbers(user):
    return user.card("Alarms").locator("tbody td:first-child")


def test_a_double_click_acknowledges_one_alarm(user):
    user.page.get_by_label("Only unacknowledged").check()
    user.button("Acknowledge alarm 3", user.card("Alarms")).click()
    expect(numbers(user)).to_have_text(["2", "1"])
    user.button("Acknowledge alarm 2", user.card("Alarms")).hover()  # It has moved up.
    user.page.mouse.down(click_count=2)
    user.page.mouse.up(click_count=2)
    user.press("Acknowledge alarm 1", user.card("Alarms"))
    expect(numbers(user)).to_have_text(["2"])
    assert not user.server.call("GET", "monitors/pump/alarms/2")["acknowledged"]


def test_a_chosen_alarm_has_only_its_own_episodes_and_outlasts_a_reload(user):
    details, held = user.card("Alarm details"), []
    expect(details).to_contain_text("alarm 1, not labelled")
    with user.page.route("**/similar", lambda route: held.append(route)):
        user.press("alarm 1", details)
        expect(details).to_contain_text("Alarm 1")
        expect(details).not_to_contain_text("not labelled")
        wait_until(lambda: user.page.evaluate("1") and held, "the search")[0].continue_()
    expect(details).to_contain_text("alarm 3, not labelled")

    user.page.reload()
    expect(details).to_contain_text("Alarm 1")
    user.press("Follow the list")
    expect(details).to_contain_text("Alarm 3")
    user.expected.add(404)
    user.open("monitors/pump?alarm=99")
    expect(user.page).to_have_url(f"{user.server.url}/#/monitors/pump")
    expect(details).to_contain_text("Alarm 3")


def test_alarms_are_ranked_and_reported(user):
    severe, long = readings(1000, 1030, "speed"), readings(1100, 2600, "current")
    for row in severe["rows"]:
        row[3] += 30
    for table in (severe, readings(1030, 1100), long):
        user.server.call("POST", "monitors/pump/readings?verdicts=false", table)
    expect(numbers(user)).to_have_text(["5", "4", "3", "2", "1"])
    user.page.get_by_label("Order of alarms").select_option("severity")
    expect(numbers(user).first).to_have_text("4")
    severities = [float(row[3][:-1].replace("K", "e3")) for row in user.rows("Alarms")]
    assert severities == sorted(severities, reverse=True)

    user.press("Acknowledge alarm 1", user.card("Alarms"))
    report, load = user.card("Alarm report"), user.server.call("GET", "monitors/pump/report")
    expect(report).to_contain_text("5, of which 4 unacknowledged")
    expect(report).to_contain_text(f"Time in alarm{load['time_in_alarm']:.1%}")
    expect(report).to_contain_text("1 stayed open for over 24 hours: 5")
    user.page.get_by_label("Span of the report").select_option("1")
    expect(report).to_contain_text("Time in alarm100.0%")


def test_an_alarm_that_a_gap_closed_says_so_and_its_return_stays_acknowledged(user):
    user.server.call("POST", "monitors/pump/readings", readings(1000, 1030, "speed"))
    user.press("Acknowledge alarm 4", user.card("Alarms"))
    expect(user.card("Alarms")).to_contain_text("Acknowledged")
    user.server.call("POST", "monitors/pump/readings", readings(1041, 1070, "speed"))
    details = user.card("Alarm details")
    expect(details).to_contain_text("alarm 4, which a gap in the readings closed")
    expect(details).to_contain_text("Acknowledged")
    expect(user.card("Alarms")).to_contain_text("closed by a gap")


def test_an_alarm_that_gets_worse_needs_a_new_acknowledgement(user):
    page, banner = user.page, user.card("Open alarm")
    user.server.call("POST", "monitors/pump/readings", readings(1000, 1040, "speed"))
    user.press("Acknowledge alarm 4", banner)
    expect(page).to_have_title("In alarm · pump · nearwise")
    worse = readings(1040, 1060, "speed")
    for row in worse["rows"]:
        row[3] += 30
    user.server.call("POST", "monitors/pump/readings", worse)
    expect(page).to_have_title("WORSE · pump · nearwise")
    expect(banner).to_contain_text("Alarm 4 got worse at 2025-03-01 17:2")
    expect(user.card("Alarms").locator("tbody tr").first).to_contain_text("got worse")
    wait_until(lambda: "path" in [shape["type"] for shape in user.shapes()], "the flag", 60)
    user.open()
    row = user.card("Monitors").locator("tbody tr")
    expect(row).to_contain_text("NewAlarm")
    row.get_by_role("link").click()
    user.press("Acknowledge alarm 4", banner)
    expect(banner).to_contain_text("Acknowledged")


def test_a_shelved_monitor_lists_its_alarm_and_announces_it_afterwards(user):
    page, call = user.page, user.server.call
    user.press("Shelve")
    user.submit("Shelve", Until="tomorrow")
    expect(user.dialog.get_by_role("alert")).to_contain_text("YYYY-MM-DD")
    user.press("1 day", user.dialog)
    user.submit("Shelve", Reason="new <b>seals</b>")
    expect(page.get_by_text("Shelved until")).to_contain_text("new <b>seals</b>")
    until = datetime.fromisoformat(call("GET", "monitors/pump")["shelved"]["until"])
    assert until.timestamp() - time.time() == pytest.approx(86_400, abs=600)

    call("POST", "monitors/pump/readings", readings(1000, 1030, "speed"))
    expect(user.card("Alarm details")).to_contain_text("was not announced")
    expect(page).to_have_title("pump · nearwise")
    user.open()
    row = user.card("Monitors").locator("tbody tr")
    expect(row).to_contain_text("Shelved")
    row.get_by_role("link").click()
    user.press("End shelving")
    expect(page).to_have_title("ALARM · pump · nearwise")
    assert call("GET", "monitors/pump")["shelved"] is None


def test_on_a_phone_the_shares_and_the_buttons_are_not_cut_off(user):
    tags = [
        "Site_North.Area_12.FIC_2041_feed_flow_to_reactor_A.PV" * 2,
        "pressure",
        "current",
        "speed",
    ]
    user.server.call("DELETE", "monitors/pump")
    user.expected.add(404)
    watched_pump(user.server, tags)
    size = user.page.viewport_size
    user.page.set_viewport_size({"width": 360, "height": 740})
    try:
        expect(user.card("Alarm details")).to_contain_text(tags[0])
        expect(numbers(user)).to_have_count(3)
        user.server.call("POST", "monitors/pump/readings", readings(1000, 1030, tags[0], tags))
        expect(user.card("Open alarm")).to_contain_text(tags[0])
        expect(user.card("Drift")).to_contain_text(tags[0])
        user.page.get_by_text("Sensitivity of each tag").click()
        for table in (".blamed", ".alarms", ".drifts", ".trends", "details[open] .scroll"):
            assert user.page.locator(table).evaluate("box => box.scrollWidth <= box.clientWidth")
        assert not user.overflows()
        user.press("Settings")
        user.dialog.get_by_text("Inputs, and how").click()
        for box in (user.dialog, user.dialog.locator(".scroll")):
            assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
    finally:
        user.page.set_viewport_size(size)
