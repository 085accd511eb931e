from dataclasses import fields

import pytest
from playwright.sync_api import expect

from nearwise_service.file_options import ReadOptions
from tests.dashboard.samples import minute_of, observations, readings, save


@pytest.fixture(autouse=True)
def empty_service(user):
    user.open()
    expect(user.page.get_by_text("Drop a file here to begin")).to_be_visible()


def test_from_an_empty_service_to_a_baseline_and_an_alarm(user, tmp_path):
    user.drop(save(tmp_path / "Pump 7.csv", readings(0, 460), readings(460, 500, "current")))
    user.dialog.get_by_label("A monitor").check()
    user.submit("Upload")
    expect(user.toast).to_have_text("Uploaded 500 new readings.")
    expect(user.stat("State")).to_have_text("No baseline")
    expect(user.page.get_by_text("Next: drag over a stretch")).to_be_visible()

    user.expected.add(422)
    user.drag(0.1, 0.11)
    user.press("Set as baseline")
    user.submit("Set baseline")
    expect(user.dialog.get_by_role("alert")).to_contain_text("rows")
    user.press("Cancel")
    user.drag(0.1, 0.9)
    user.press("Set as baseline")
    user.submit("Set baseline")
    expect(user.stat("State")).to_have_text("Alarm")
    expect(user.card("Alarm details").locator("tbody tr").first).to_contain_text("current")
    (span,) = user.server.call("GET", "monitors/Pump-7/baseline")["ranges"]
    assert [minute_of(span["start"]), minute_of(span["end"])] == pytest.approx([50, 449], abs=1)

    user.page.get_by_role("link", name="Overview").click()
    tile = user.page.get_by_role("link", name="Pump-7")
    expect(tile).to_contain_text("Alarm")
    tile.click()
    expect(user.stat("State")).to_have_text("Alarm")
    user.drop(save(tmp_path / "later.csv", readings(500, 540)))
    user.submit("Upload")
    expect(user.stat("State")).to_have_text("Normal")


def test_a_chosen_file_makes_a_model_and_its_warnings_are_shown(user, tmp_path):
    table = observations()
    table["rows"][5][1] = "I/O Timeout"
    with user.page.expect_file_chooser() as chooser:
        user.press("Choose a file")
    chooser.value.set_files(save(tmp_path / "parts.csv", table))
    user.dialog.get_by_label("A model").check()
    user.submit("Upload", Name="lot-1")
    expect(user.dialog).to_contain_text("Uploaded 150 rows")
    expect(user.dialog).to_contain_text("I/O Timeout")
    user.submit("Done")
    expect(user.stat("Rows seen")).to_have_text("150")

    user.expected.add(404)  # A refresh may cross the deletion.
    user.press("Delete model")
    user.submit("Delete")
    expect(user.page.get_by_text("Drop a file here to begin")).to_be_visible()
    assert user.server.call("GET", "models") == {"models": []}


def test_a_refusal_brings_out_the_option_that_settles_it(user, tmp_path):
    file = tmp_path / "tank.csv"
    file.write_text("time,level\n03/04/2025 08:00,-200\n03/04/2025 08:01,7\n")
    user.expected.add(422)
    user.drop(file)
    controls = user.dialog.locator("input, select")
    expect(controls.first).to_be_visible()
    offered = controls.evaluate_all("controls => controls.map((control) => control.name)")
    assert set(offered) == {"kind", "name", *(option.name for option in fields(ReadOptions))}

    user.dialog.get_by_label("A monitor").check()
    user.submit("Upload", timezone="Europe/Berlin")
    expect(user.dialog.get_by_role("alert")).to_contain_text("dayfirst")
    user.dialog.get_by_label("dayfirst").select_option("true")
    user.dialog.get_by_text("More options").click()
    user.submit("Upload", missing="999; -200")
    expect(user.stat("Newest reading")).to_contain_text("ago")
    stored = user.server.call("GET", "monitors/tank/readings")["readings"]
    assert stored[-1]["time"].startswith("2025-04-03T06:01:00")
    assert [reading["values"] for reading in stored if reading["values"]] == [{"level": 7}]


def test_labels_under_another_name_are_not_learned_as_a_feature(user, tmp_path):
    file = tmp_path / "Pièces.csv"
    file.write_text("size,grade\n1.5,1\n2.5,2\n")
    user.expected.add(422)
    user.drop(file)
    user.dialog.get_by_label("A model").check()
    user.submit("Upload")
    expect(user.dialog.get_by_role("alert")).to_contain_text("'size', 'grade'")
    user.submit("Upload", label="grade")
    expect(user.stat("Rows seen")).to_have_text("2")
    assert user.server.call("GET", "models/Pieces")["features"] == ["size"]


def test_files_that_cannot_be_taken_say_what_to_do(user, tmp_path):
    large = tmp_path / "large.csv"
    large.write_text("a,b\n" + "1,2\n" * 300_000)
    user.drop(large, save(tmp_path / "parts.csv", observations()))
    expect(user.toast).to_have_text("Drop one file at a time.")

    user.expected |= {413, "net"}
    user.drop(large)
    user.dialog.get_by_label("A model").check()
    user.submit("Upload")
    expect(user.dialog.get_by_role("alert")).to_contain_text("nearwise send")
    assert user.server.call("GET", "models") == {"models": []}
