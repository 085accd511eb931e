from dataclasses import fields

import pandas as pd
import pytest
from playwright.sync_api import expect

from nearwise_service.file_options import ReadOptions
from tests.dashboard.samples import MISLABELLED, minute_of, observations, readings, save
from tests.servers import wait_until


@pytest.fixture(autouse=True)
def empty_service(user):
    user.open()
    expect(user.page.get_by_text("Drop a file here to begin")).to_be_visible()


def preview(user):
    """The preview, once it is that of the form as it stands."""
    return user.dialog.locator(".preview:not([aria-busy])")


def offer(user, file, name="parts", kind="A model"):
    user.drop(file)
    user.dialog.get_by_label("Name", exact=True).fill(name)
    user.dialog.get_by_label(kind).click()
    user.dialog.get_by_label("Name", exact=True).blur()


def settle(user, finding, answer):
    """The upload is refused until the finding has an answer."""
    expect(preview(user).locator(".notice").first).to_contain_text(finding)
    user.submit("Upload")
    expect(user.dialog.get_by_role("alert")).to_contain_text("Choose an answer")
    user.press(answer, user.dialog)
    expect(preview(user).locator(".notice", has_text=finding)).to_have_count(0)


def confirm(user):
    user.submit("Upload")
    expect(user.toast).to_contain_text("Uploaded")


def stored(user, name="parts"):
    return user.server.call("GET", f"models/{name}/observations?limit=1000")["observations"]


def test_from_an_empty_service_to_a_baseline_and_an_alarm(user, tmp_path):
    user.drop(save(tmp_path / "Pump 7.csv", readings(0, 460), readings(460, 500, "current")))
    user.dialog.get_by_label("A monitor").check()
    user.submit("Upload")
    expect(user.toast).to_contain_text("Uploaded 500 new readings.")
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
    row = user.card("Monitors").locator("tbody tr")
    expect(row).to_contain_text("Alarm")
    row.get_by_role("link").click()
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
    expect(preview(user)).to_contain_text("Creates the model parts, with 150 new rows.")
    expect(preview(user)).to_contain_text("I/O Timeout")
    assert user.server.call("GET", "models") == {"models": []}
    user.submit("Upload", Name="lot-1")
    expect(user.toast).to_contain_text("Uploaded 150 rows")
    expect(user.stat("Rows seen")).to_have_text("150")

    user.expected.add(404)  # A refresh may cross the deletion.
    user.press("Delete model")
    user.submit("Delete")
    expect(user.page.get_by_text("Drop a file here to begin")).to_be_visible()
    assert user.server.call("GET", "models") == {"models": []}


def test_nothing_is_stored_before_its_preview_has_been_seen(user, tmp_path):
    offer(user, save(tmp_path / "parts.csv", observations()))
    user.dialog.get_by_text("More options").click()
    ignore = user.dialog.get_by_label("ignore", exact=True)
    ignore.fill("noise")
    ignore.press("Enter")
    expect(preview(user)).to_contain_text("from 2 columns")
    for field in ("Name", "A model"):
        user.dialog.get_by_label(field).first.press("Enter")
    user.submit("Upload", ignore="noise,hum")
    expect(user.dialog.get_by_role("alert")).to_contain_text("the preview has changed")
    expect(preview(user)).to_contain_text("from 1 column")
    assert user.server.call("GET", "models") == {"models": []}
    confirm(user)
    assert user.server.call("GET", "models/parts")["features"] == ["signal"]


def test_a_refusal_brings_out_the_option_that_settles_it(user, tmp_path):
    file = tmp_path / "tank.csv"
    file.write_text("time,level\n03/04/2025 08:00,-200\n03/04/2025 08:01,7\n")
    user.expected.add(422)
    user.drop(file)
    user.dialog.get_by_label("A monitor").check()
    controls = user.dialog.locator("input, select")
    expect(controls.first).to_be_visible()
    offered = controls.evaluate_all("controls => controls.map((control) => control.name)")
    own = {"kind", "name", "shuffle", "id_prefix", "skip_stored", "ignore_case", "new_features"}
    assert set(offered) == own | {option.name for option in fields(ReadOptions)}

    user.submit("Upload", timezone="Europe/Berlin")
    expect(user.dialog.get_by_role("alert")).to_contain_text("Nothing was stored")
    expect(preview(user)).to_contain_text("dayfirst")
    user.dialog.get_by_label("dayfirst", exact=True).select_option("true")
    user.dialog.get_by_text("More options").click()
    user.submit("Upload", missing="999; -200")
    expect(user.stat("Newest reading")).to_contain_text("ago")
    stored = user.server.call("GET", "monitors/tank/readings")["readings"]
    assert stored[-1]["time"].startswith("2025-04-03T06:01:00")
    assert [reading["values"] for reading in stored if reading["values"]] == [{"level": 7}]


def test_labels_under_another_name_are_not_learned_as_a_feature(user, tmp_path):
    file = tmp_path / "Pièces.csv"
    file.write_text("size,grade\n1.5,1\n2.5,2\n")
    user.drop(file)
    user.dialog.get_by_label("A model").check()
    settle(user, "No column is taken for the label", "Use grade as the label")
    user.submit("Upload")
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
    expect(user.dialog.get_by_role("alert")).to_contain_text("Nothing was stored")
    expect(preview(user)).to_contain_text("nearwise send")
    assert user.server.call("GET", "models") == {"models": []}


def test_roles_are_changed_in_the_preview_and_undo_removes_the_new_model(user, tmp_path):
    file = tmp_path / "mixes.csv"
    lines = [f"{7 * n % 10}.5,{n % 3},{3 * n % 7},{5 * n % 11}.25,K{n}" for n in range(12)]
    file.write_text("\n".join(['water,"plant, no",shift,strength,batch', *lines]))
    offer(user, file)
    roles = {"strength": "Number to predict", "plant, no": "Category", "batch": "Id"}
    for column, role in [("shift", "Category"), *roles.items(), ("shift", "Left out")]:
        preview(user).get_by_label(f"Role of {column}").select_option(label=role)
    expect(preview(user).locator("tr", has_text="strength")).to_contain_text("0.25 · 5.25 · 10.25")
    confirm(user)
    assert stored(user)[1] == {
        "id": "K1",
        "features": {"water": 7.5, "plant, no": "1"},
        "label": 5.25,
        "meta": {"_file": "mixes.csv", "_line": 3},
    }

    user.expected.add(404)  # A refresh may cross the deletion.
    user.press("Undo the upload")
    user.submit("Undo")
    expect(user.page.get_by_text("Drop a file here to begin")).to_be_visible()


def test_ids_that_restart_replace_rows_only_by_choice_and_that_is_undone(user, tmp_path):
    user.server.call("POST", "models/parts/observations", observations())
    before, later = stored(user), observations()
    later["rows"].reverse()
    offer(user, save(tmp_path / "april.csv", later))
    expect(preview(user)).to_contain_text("Adds 0 new rows to parts. Replacing a stored row: 150.")
    settle(user, "would overwrite them", "Keep both")
    expect(preview(user)).to_contain_text("Adds 150 new rows to parts.")
    user.press("Take back id_prefix")
    settle(user, "would overwrite them", "Replace the stored rows")
    confirm(user)
    assert stored(user) != before
    user.press("Undo", user.toast)
    expect(user.toast).to_have_text("Undone.")
    assert stored(user) == before


@pytest.mark.parametrize("harm", ["would lose the label", "would be stored twice"])
def test_the_same_file_again_changes_nothing(user, tmp_path, harm):
    table = observations()
    user.server.call("POST", "models/parts/observations", table)
    user.server.call("PATCH", f"models/parts/observations/{MISLABELLED}", {"label": "a"})
    before = stored(user)
    if "twice" in harm:
        del table["ids"]
    offer(user, save(tmp_path / "parts.csv", table))
    settle(user, harm, "Skip the stored rows")
    confirm(user)
    expect(user.toast).to_contain_text("Uploaded 0 rows. Skipped: 150.")
    assert stored(user) == before


def test_other_columns_do_not_merge_into_the_open_model(user, tmp_path):
    user.server.call("POST", "models/parts/observations", observations())
    user.open("models/parts")
    expect(user.stat("Rows seen")).to_have_text("150")
    shouted = observations(features=("SIGNAL", "Noise", "hum"))
    shouted["ids"] = [f"late-{id}" for id in shouted["ids"]]
    shouted["rows"] = [[value + 0.01 for value in row] for row in shouted["rows"]]
    user.drop(save(tmp_path / "late.csv", shouted))
    settle(user, "count as other columns", "Take them for the same")
    confirm(user)
    expect(user.stat("Rows seen")).to_have_text("300")
    expect(user.stat("Features")).to_have_text("3")

    other = observations(features=("x", "y", "z"))
    del other["ids"]
    user.drop(save(tmp_path / "parts.csv", other))
    settle(user, "none of the model's 3 features", "Use a new name")
    user.submit("Upload")
    expect(user.page.get_by_role("heading", level=1)).to_have_text("parts-2")
    assert len(stored(user)) == 300


def test_a_counter_dates_and_a_sorted_file_are_settled_before_anything_is_stored(user, tmp_path):
    file = tmp_path / "lab.csv"
    lines = [f"{500 + n},03/04/2026,{7 * n % 13},{'ab'[n // 30]}" for n in range(60)]
    file.write_text("\n".join(["specimen,date,size,label", *lines]))
    offer(user, file)
    expect(preview(user).locator(".notice")).to_have_count(3)
    for answer in ("Shuffle", "Leave them out", "The day comes first"):
        user.press(answer, preview(user))
    confirm(user)
    rows = stored(user)
    assert len(rows) == 60
    assert {name for row in rows for name in row["features"]} == {"size"}
    assert {row["label"] for row in rows[:15]} == {"a", "b"}
    assert "2026-04-03" in str(rows[0]["meta"])


def test_a_monitors_upload_is_previewed_and_undone(user, tmp_path):
    def times():
        return [r["time"] for r in user.server.call("GET", "monitors/pump/readings")["readings"]]

    user.server.call("POST", "monitors/pump/readings", readings(0, 30))
    before = times()
    offer(user, save(tmp_path / "next.csv", readings(20, 50)), "pump", "A monitor")
    expect(preview(user)).to_contain_text("Adds 20 new readings to pump.")
    expect(preview(user)).to_contain_text("At odds with a stored value")
    user.press("Cancel")

    offer(user, save(tmp_path / "other.csv", readings(30, 50, tags=[*"wxyz"])), "pump", "A monitor")
    expect(preview(user)).to_contain_text("has 0 of this file's 4 tags")
    user.press("Cancel")

    offer(user, save(tmp_path / "next.csv", readings(30, 50)), "pump", "A monitor")
    preview(user).get_by_label("Role of speed").select_option(label="Left out")
    expect(preview(user)).to_contain_text("3 tags, from 2025-03-01 00:30:00 to 00:49:00")
    assert times() == before
    user.submit("Upload")
    wait_until(lambda: len(times()) == 50, "the upload")
    user.press("Undo")
    wait_until(lambda: times() == before, "the undoing")


@pytest.mark.parametrize(("suffix", "writer"), [("xlsx", "to_excel"), ("parquet", "to_parquet")])
def test_a_binary_file_arrives_whole(user, tmp_path, suffix, writer):
    table, file = observations(), tmp_path / f"parts.{suffix}"
    names = table["columns"]
    frame = pd.DataFrame(table["rows"], columns=names).assign(label=table["labels"])
    frame["time"] = pd.date_range("2025-03-01", periods=len(frame), freq="min")
    getattr(frame, writer)(file, index=False)

    offer(user, file)
    expect(preview(user)).to_contain_text("Creates the model parts, with 150 new rows.")
    confirm(user)
    rows = [([row["features"][name] for name in names], row["label"]) for row in stored(user)]
    assert sorted(rows) == sorted(zip(table["rows"], table["labels"], strict=True))

    user.open()
    expect(user.page.get_by_role("link", name="parts")).to_be_visible()
    getattr(frame.drop(columns="label"), writer)(file, index=False)
    offer(user, file, "line", "A monitor")
    user.submit("Upload")
    expect(user.toast).to_contain_text("Uploaded 150 new readings.")
    found = user.server.call("GET", "monitors/line/readings")["readings"]
    assert [[reading["values"][name] for name in names] for reading in found] == table["rows"]
    assert [minute_of(reading["time"]) for reading in found] == list(range(150))
