"""Asking a model about rows that it has not seen, and tracing those that it has."""

import csv
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.servers import wait_until

QUESTION = "What is this most like?"
HEADERS = ["water", "kind", "age", "label"]


def mixes(count=80):
    rng = np.random.default_rng(0)
    for row in range(count):
        water, kind = round(rng.uniform(150, 200), 1), ("fly ash", "slag")[row % 2]
        yield [water, kind, int(rng.integers(1, 90)), round(300 - water + 9 * (row % 2), 1)]


def upload(user, file, rows, *answers):
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([HEADERS, *rows])
    user.open()
    expect(user.page.get_by_text("Drop a file here to begin")).to_be_visible()
    user.drop(file)
    user.dialog.get_by_label("A model").check()
    for answer in ("Use them as categories", *answers):
        user.press(answer, user.dialog.locator(".preview:not([aria-busy])"))
    user.submit("Upload")
    expect(user.card("Neighbours").locator("table").first).to_be_visible()
    return user.card(QUESTION)


@pytest.fixture
def numbers(user, tmp_path):
    return upload(user, tmp_path / "mixes.csv", mixes(), "Predict a number")


@pytest.fixture
def classes(user, tmp_path):
    rows = [[*cells, "strong" if strength > 130 else "weak"] for *cells, strength in mixes()]
    return upload(user, tmp_path / "mixes.csv", rows)


def paste(user, target, text):
    user.page.context.grant_permissions(["clipboard-write"])
    target.focus()
    user.page.evaluate("text => navigator.clipboard.writeText(text)", text)
    user.page.keyboard.press("ControlOrMeta+V")


def typed(card):
    return card.locator(".features input").evaluate_all("all => all.map((one) => one.value)")


def test_a_typed_row_gets_its_prediction_its_neighbours_and_why(user, classes):
    for feature, text in {"water": "171,5", "kind": "slag", "age": "lots"}.items():
        classes.get_by_label(feature, exact=True).fill(text)
    user.press("Predict")
    expect(classes).to_contain_text("age: “lots” is not a number")
    classes.get_by_label("age", exact=True).fill(" 28 ")
    user.press("Predict")

    point = {"water": 171.5, "kind": "slag", "age": 28}
    answer = user.server.call("POST", "models/mixes/predict", {"point": point})
    share = answer["probabilities"][answer["label"]]
    expect(classes.locator(".prediction strong")).to_have_text(f"{answer['label']} {share:.1%}")
    nearest = user.server.call("POST", "models/mixes/neighbors", {"point": point, "k": 8})
    assert user.rows(QUESTION) == [
        [f"mixes.csv, line {near['meta']['_line']}", near["label"], f"{near['distance']:#.3g}"]
        for near in nearest["neighbors"]
    ]
    assert {row[0]: row[1] for row in user.rows(QUESTION, 1)}["water"] == "171.5"
    assert user.server.call("GET", "models/mixes")["seen"] == 80

    for feature, text in {"water": "17150", "kind": "Slug", "age": ""}.items():
        classes.get_by_label(feature, exact=True).fill(text)
    user.press("Predict")
    for doubt in ("never seen “Slug” in kind", "so guessed: age", "No stored row is like"):
        expect(classes).to_contain_text(doubt)


def test_a_pasted_row_is_placed_by_its_headers_or_its_files_order(user, classes):
    box = classes.get_by_label("Paste a row")
    for target, text, values in (
        (box, "160\tfly ash\t7\tweak\r\n", ["160", "fly ash", "7"]),
        (classes.get_by_label("age", exact=True), "\tslag\t9\r\n", ["", "slag", "9"]),
        (box, 'AGE,note,water\n3,"a, b",155\n', ["155", "", "3"]),
    ):
        paste(user, target, text)
        wait_until(lambda values=values: typed(classes) == values, "the pasted row")
        expect(classes.locator(".prediction")).to_be_visible()
    expect(classes).to_contain_text("Not used: note.")

    paste(user, box, "160\tslag")
    expect(classes).to_contain_text("The row has 2 cells, and the model 3 features.")
    expect(classes.locator(".prediction")).to_have_count(0)

    user.server.call("POST", "models/mixes/rename", {"name": "renamed"})
    user.expected.add(404)  # A refresh may cross the rename.
    user.open("models/renamed")
    expect(user.page.get_by_role("heading", level=1)).to_have_text("renamed")
    expect(classes.get_by_label("age", exact=True)).to_be_visible()
    paste(user, box, "160\tslag\t7")
    wait_until(lambda: typed(classes) == ["160", "slag", "7"], "the pasted row")
    user.press("Undo the upload")
    expect(user.dialog).to_contain_text("This removes 80 rows. The model, which the upload made")
    user.submit("Undo")
    expect(user.page.get_by_text("Drop a file here to begin")).to_be_visible()


def test_a_number_is_predicted_from_a_stored_row_without_that_row(user, numbers):
    expect(user.stat("Learned: variance explained")).to_contain_text("%")
    user.card("Stored rows").get_by_label("Line of the file").fill("12")
    water, kind, age, strength = list(mixes())[10]
    cells = ["mixes.csv", "12", f"{strength:g}", f"{water:g}", kind, str(age)]
    wait_until(lambda: [row[1:] for row in user.rows("Stored rows")] == [cells], "the line")
    id = user.rows("Stored rows")[0][0]
    user.press(id, user.card("Stored rows"))
    expect(user.card("Neighbours").locator(".subject strong")).to_have_text(id)
    user.press("Start a new row from it")

    answer = user.server.call("POST", "models/mixes/predict", {"point": id, "exclude": [id]})
    shown = numbers.get_by_role("group", name="Prediction")
    value, spread = map(float, shown.text_content().split("give or take"))
    assert spread == float(f"{answer['spread']:.2g}")
    assert value == pytest.approx(answer["value"], abs=spread / 20)
    assert typed(numbers) == cells[3:]
    assert "mixes.csv, line 12" not in [row[0] for row in user.rows(QUESTION)]

    user.press("Relabel", user.card("Neighbours"))
    user.submit("Save", Label="99,5")
    expect(user.card("Neighbours").locator(".subject .chip")).to_have_text("99.5")
    expect(user.card("Map").locator(".legend button")).to_have_count(5)
    expect(user.card("Hardest rows").get_by_text("Accept")).to_have_count(0)


def test_a_file_of_new_rows_comes_back_with_predictions(user, classes, tmp_path):
    file = tmp_path / "new.csv"
    file.write_text("batch,water,kind,age\n007,151,slag,28\nB,199.0,fly ash,soon\n")
    with user.page.expect_file_chooser() as chooser:
        user.press("Predict a file")
    chooser.value.set_files(file)
    expect(user.dialog.locator("tbody .chip")).to_have_text(["strong", "weak"])
    first, second = user.dialog.locator("tbody tr").all()
    expect(first).to_contain_text(re.compile(r"mixes\.csv, line \d+.*007"))
    expect(second).to_contain_text(re.compile(r"so guessed: age.*soon"))
    with user.page.expect_download() as download:
        user.submit("Download")
    assert download.value.suggested_filename == "new-predictions.csv"
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["batch"], row["water"], row["age"], row["prediction"]) for row in rows] == [
        ("007", "151", "28", "strong"),
        ("B", "199.0", "soon", "weak"),
    ]
    assert user.server.call("GET", "models/mixes")["seen"] == 80


def test_stored_rows_are_paged_filtered_and_deleted_by_their_file(user, classes):
    card = user.card("Stored rows")
    user.server.call("POST", "models/mixes/observations", {"features": {"age": 1}, "id": "kept"})
    expect(card).to_contain_text("1 to 15 of 81")
    user.press("Next")
    expect(card).to_contain_text("16 to 30 of 81")
    assert [row[2] for row in user.rows("Stored rows")] == [str(line) for line in range(17, 32)]

    user.button("mixes.csv", card).first.click()
    expect(card).to_contain_text("1 to 15 of 80")
    card.get_by_label("Only this label").select_option("weak")
    weak = user.server.call("GET", "models/mixes")["labels"]["weak"]
    expect(card).to_contain_text(f"1 to 15 of {weak}")
    user.press("Delete its rows")
    user.submit("Delete")
    expect(card).to_contain_text("1 to 1 of 1")


def test_a_feature_is_dropped(user, classes):
    user.press("Drop age")
    user.submit("Drop")
    expect(user.stat("Features")).to_have_text("2")
    expect(classes.get_by_label("age", exact=True)).to_have_count(0)
    assert sorted(user.server.call("GET", "models/mixes")["features"]) == ["kind", "water"]


def test_two_uploads_of_one_name_are_told_apart(user, classes):
    again = {"features": {"age": 1}, "label": "weak"}
    user.server.call("POST", "models/mixes/observations?source=mixes.csv", again)
    card = user.card("Stored rows")
    expect(card).to_contain_text("1 to 15 of 81")
    user.button("mixes.csv", card).first.click()
    user.press("Delete its rows")
    expect(user.dialog).to_contain_text("Delete the 80 rows of mixes.csv?")
    user.submit("Delete")
    expect(card).to_contain_text("1 to 1 of 1")
    assert user.rows("Stored rows")[0][1] == "mixes.csv (upload 2)"


def test_an_explanation_shows_the_digits_that_differ(user):
    rows = [[50.0047, 1234567.25], [50.0038, 1234567.5]]
    table = {"columns": ["hertz", "meter"], "rows": rows, "labels": ["a", "b"]}
    user.server.call("POST", "models/grid/observations?publish=true", table)
    user.open("models/grid")
    expect(user.card("Neighbours")).to_contain_text("Share of distance")
    assert sorted(row[:3] for row in user.rows("Neighbours", 1)) == [
        ["hertz", "50.0047", "50.0038"],
        ["meter", "1,234,567.25", "1,234,567.5"],
    ]


def test_typed_numbers_are_read_one_way_or_refused(user):
    wanted = {"1.234": 1.234, "1,5": 1.5, "0,125": 0.125, "1,234.5": 1234.5, "1.234,5": 1234.5}
    wanted |= {"1 234": 1234, "1,234,567": 1234567, "-2e3": -2000, "TRUE": 1}
    wanted |= dict.fromkeys(["1,234", "1,2,3", "12%", "0x10", "1e999", "NaN", "1 2"])
    user.open("nowhere")
    read = """async (texts) => {
      const { readNumber } = await import("./static/model/values.js");
      return texts.map((text) => { try { return readNumber(text); } catch { return null; } });
    }"""
    assert dict(zip(wanted, user.page.evaluate(read, list(wanted)), strict=True)) == wanted
