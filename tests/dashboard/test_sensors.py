import numpy as np
from playwright.sync_api import expect

from tests.monitor.client import MonitorClient, iso
from tests.sensor.test_routes import SAMPLED, send
from tests.sensor.test_soft_sensor import LAB


def test_a_labs_file_dropped_on_the_card_makes_a_sensor(user, server, tmp_path):
    monitor = MonitorClient(server.http, "column")
    send(monitor, 0, 400)
    wandering = np.random.default_rng(1).normal(size=400).cumsum()
    lines = (f"{iso(row)},{LAB[row]},{wandering[row]}\n" for row in SAMPLED)
    (file := tmp_path / "results.csv").write_text("time,purity,<b>ash\n" + "".join(lines))
    user.open("monitors/column")
    card = user.card("Soft sensor")
    card.get_by_text("No soft sensor").wait_for()
    user.drop(file, on=card)
    user.expected.add(422)
    user.submit("Upload")
    expect(user.dialog).to_contain_text("'purity', '<b>ash'")
    user.submit("Upload", Sensor="purity")
    expect(card).to_contain_text("Holding the last lab value")
    expect(card).not_to_contain_text("no better")
    assert user.rows("Soft sensor")[0][::2] in (["feed", "12 min"], ["feed", "13 min"])
    card.locator(".points path").first.wait_for(state="attached")
    _, estimates, values, _ = user.traces("Soft sensor")
    assert values["y"] == LAB[SAMPLED].tolist()
    assert np.corrcoef(estimates["y"][-20:], values["y"][-20:])[0, 1] > 0.8

    user.drop(file, on=card)
    user.submit("Upload", Sensor="ash", column="<b>ash")
    user.press("Done")
    expect(card).to_contain_text("no better than holding the last lab value")
    user.press("Delete sensor")
    user.submit("Delete")
    expect(card).to_contain_text("purity now")
