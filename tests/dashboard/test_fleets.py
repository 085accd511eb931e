import pandas as pd
from playwright.sync_api import expect

from tests.dashboard.samples import TAGS, moment, readings, typed
from tests.servers import wait_until

UNITS = ["p1", "p2", "p3", "p4", "<b>p5"]


def history(unit):
    """All have a fault of speed at minute 400. The last always has a low current."""
    parts = [readings(0, 400), readings(400, 440, "speed"), readings(440, 600)]
    table = pd.concat(pd.DataFrame(part["rows"], part["times"], TAGS) for part in parts)
    table["current"] -= unit == UNITS[-1]
    return table.assign(pump=unit)


def leak(server, unit):
    server.call("POST", "fleets/pumps/readings", readings(600, 640, "flow") | {"asset": unit})


def test_a_file_of_units_becomes_a_watch_list(user, tmp_path):
    pd.concat(map(history, UNITS)).to_csv(tmp_path / "pumps.csv", index_label="time")
    user.expected.add(422)
    user.open()
    expect(user.page.get_by_text("Drop a file here to begin")).to_be_visible()
    user.drop(tmp_path / "pumps.csv")
    user.dialog.get_by_text("A monitor", exact=True).click()
    user.press("asset=pump", user.dialog)
    expect(user.dialog).to_contain_text("Creates the fleet pumps, with 3,000 new readings. 5 units")
    user.submit("Upload")

    expect(user.card("Peers").locator("tbody tr")).to_have_text(["<b>p5current -1 (-10%)"])
    expect(user.page.get_by_label("Tag to compare")).to_have_value("current")
    user.select(typed(0), typed(399))
    user.press("Set as baseline")
    expect(user.dialog.locator("tbody tr")).to_have_count(5)
    user.submit("Set baselines")

    alarms = user.card("Alarms")
    expect(alarms.locator("tbody tr")).to_have_count(1)
    expect(alarms).to_contain_text("Common cause")
    user.press("5 units of pumps")
    user.press("Acknowledge 5")
    expect(alarms.get_by_text("Acknowledged", exact=True)).to_have_count(6)

    span = {"start": moment(600).isoformat(), "end": moment(639).isoformat()}
    leak(user.server, "p2")
    user.server.call("POST", "monitors/pumps.p2/labels", span | {"label": "leak"})
    user.server.call("POST", "monitors/pumps.p2/alarms/2/acknowledge")
    wait_until(lambda: user.server.call("GET", "monitors/pumps.p4")["adopted"])
    leak(user.server, "p4")
    user.open("alarms")
    expect(alarms).to_contain_text("learned on pumps.p2")
    user.open("fleets/pumps")
    units = user.card("Units").get_by_role("link")
    expect(units).to_have_text(["p4", "p2", "<b>p5", "p1", "p3"])
    units.first.click()
    expect(user.card("Alarm details")).to_contain_text("Alarm 2: leak?")
    expect(user.card("Alarm details").get_by_role("link")).to_have_text("pumps.p2")
    alarms.get_by_title("Show alarm 1").click()
    expect(user.card("Alarm details")).to_contain_text("Half of the fleet alarmed at once")

    for unit in ("p1", "p3"):
        leak(user.server, unit)
    user.open()
    expect(user.card("Monitors")).to_contain_text("4 units of pumps alarmed together")
