import pytest
from playwright.sync_api import expect

from tests.dashboard.samples import MISLABELLED, observations
from tests.servers import wait_until


@pytest.fixture(autouse=True)
def parts(user):
    user.server.call("POST", "models/parts/observations?publish=true", observations())
    user.open("models/parts")
    expect(user.card("Map").locator(".point")).to_have_count(2 * 151)  # With a ring on one row.


def test_the_charts_and_tables_show_the_services_figures(user):
    call = user.server.call
    accuracy = call("GET", "models/parts")["accuracy"]
    expect(user.stat("Learned accuracy")).to_have_text(f"{accuracy['learned']:.1%}")
    expect(user.stat("Euclidean accuracy")).to_have_text(f"{accuracy['euclidean']:.1%}")
    lines = {line["name"]: line["y"] for line in wait_until(lambda: user.traces("Accuracy"))}
    assert lines["Learned"][-1] == accuracy["learned"]
    assert lines["Euclidean"][-1] == accuracy["euclidean"]
    assert len(lines["Learned"]) > 2

    flat = call("GET", "models/parts/map")
    for metric, drawn in zip(("euclidean", "learned"), user.traces("Map")[::2], strict=True):
        assert list(map(list, zip(drawn["x"], drawn["y"], strict=True))) == flat[metric]
        assert len(set(zip(flat["labels"], drawn["marker"]["color"], strict=True))) == 3
    user.press("b", user.card("Map"))
    picked = [0.8 if label == "b" else 0.08 for label in flat["labels"]]
    wait_until(lambda: user.traces("Map")[0]["marker"]["opacity"] == picked, "the picked label")

    shares = call("GET", "models/parts/importance")["importance"]
    shown = wait_until(lambda: user.rows("Features that matter"))
    assert shown == [[feature, f"{share:.1%}", "Drop"] for feature, share in shares.items()]
    assert shown[0][0] == "signal"


def test_new_rows_appear_and_leave_a_zoomed_map_where_it_is(user):
    def ranges():
        charts = user.card("Map").locator(".chart")
        return charts.evaluate_all("charts => charts.map((chart) => chart.layout.xaxis.range)")

    user.settle()
    whole, mouse = ranges(), user.page.mouse
    area = user.card("Map").locator(".nsewdrag").first
    area.hover(position={"x": 100, "y": 100})
    mouse.down()
    box = area.bounding_box()
    mouse.move(box["x"] + 300, box["y"] + 250, steps=3)
    mouse.up()
    wait_until(lambda: ranges()[0] != whole[0], "the zoom")
    zoomed = ranges()[0]

    row = {"features": {"signal": 30, "noise": 4}, "label": "c"}
    user.server.call("POST", "models/parts/observations?publish=true", row)
    expect(user.stat("Rows seen")).to_have_text("151")
    wait_until(lambda: ranges()[1] != whole[1], "the other map to follow")
    assert ranges()[0] == zoomed


def test_a_row_on_the_map_leads_to_its_neighbours_and_their_distances(user):
    call, card = user.server.call, user.card("Neighbours")
    drawn = user.traces("Map")[0]
    topmost = drawn["y"].index(max(drawn["y"]))
    id = drawn["customdata"][topmost]
    point = user.card("Map").locator(".point").nth(topmost)
    point.hover(force=True)
    expect(user.card("Map").locator(".hovertext")).to_contain_text(id)
    point.click(force=True)
    expect(card.locator(".subject strong")).to_have_text(id)
    _, *nearest = call("POST", "models/parts/neighbors", {"point": id, "k": 9})["neighbors"]
    assert user.rows("Neighbours") == [
        [near["id"], near["label"], f"{near['distance']:#.3g}"] for near in nearest
    ]

    other = nearest[3]["id"]
    user.press(other, card)
    expect(card.locator("[aria-current]")).to_contain_text(other)
    shares = call("POST", "models/parts/distance", {"a": id, "b": other, "explain": True})["shares"]
    explained = {feature: share for feature, *_, share in user.rows("Neighbours", 1)}
    assert explained == {feature: f"{share:.1%}" for feature, share in shares.items()}

    user.expected.add(404)
    card.get_by_label("Row id").fill("nobody")
    user.press("Find")
    expect(card).to_contain_text("Row nobody cannot be shown")


def test_a_hard_row_is_relabelled(user):
    def label():
        return user.server.call("GET", f"models/parts/observations/{MISLABELLED}")["label"]

    assert label() == "b"
    user.press(f"Accept a for {MISLABELLED}")
    expect(user.toast).to_contain_text("is now labelled a")
    assert label() == "a"

    card = user.card("Neighbours")
    card.get_by_label("Row id").fill(MISLABELLED)
    user.press("Find")
    expect(card.locator(".subject strong")).to_have_text(MISLABELLED)
    for typed, shown, stored in (("scrap", "scrap", "scrap"), ("", "no label", None)):
        user.press("Relabel", card)
        user.submit("Save", Label=typed)
        expect(card.locator(".subject .chip")).to_have_text(shown)
        assert label() == stored

    user.press("Show more")
    expect(user.card("Hardest rows").locator("tbody tr")).to_have_count(20)


def test_accept_moves_no_button_and_is_undone(user):
    def label():
        return user.server.call("GET", f"models/parts/observations/{MISLABELLED}")["label"]

    def places():
        buttons = card.locator("tbody tr:not(:first-child) button")
        return buttons.evaluate_all(
            "all => all.map((one) => [one.dataset.key, one.getBoundingClientRect().toJSON()])"
        )

    card, accept = user.card("Hardest rows"), user.button(f"Accept a for {MISLABELLED}")
    expect(user.card("Stored rows").locator("table")).to_be_visible()
    accept.hover()
    before = places()
    accept.dblclick()
    expect(user.button("Renew the list")).to_be_visible()
    assert label() == "a"
    assert places() == before
    user.press(f"Undo for {MISLABELLED}")
    expect(accept).to_be_visible()
    assert label() == "b"

    accept.click()
    expect(user.toast).to_contain_text("is now labelled a")
    user.press("Undo", user.toast)
    expect(accept).to_be_visible()
    assert label() == "b"


def test_find_trims_spaces_and_the_row_outlasts_a_reload(user):
    card = user.card("Neighbours")
    user.server.call("POST", "models/parts/observations", {"features": {"hum": 1}, "id": " a&b"})
    for typed, found in ((" row-7 ", "row-7"), (" a&b", " a&b")):
        card.get_by_label("Row id").fill(typed)
        user.press("Find")
        expect(card.locator(".subject strong")).to_have_js_property("textContent", found)
    user.page.reload()
    expect(card.locator(".subject strong")).to_have_js_property("textContent", " a&b")


def test_the_neighbours_recover_from_a_failed_request(user):
    card = user.card("Neighbours")
    user.expected.add("net")
    with user.page.route("**/neighbors", lambda route: route.abort()):
        card.get_by_label("Row id").fill("row-7")
        user.press("Find")
        expect(card).to_contain_text("The service does not answer")
    expect(card.locator(".subject strong")).to_have_text("row-7")


@pytest.mark.parametrize(
    ("learned", "verdict", "words"),
    [
        (0.914, "level", "no clear difference from Euclidean: 1.4 points is within chance (±3.0)"),
        (0.95, "better", "5.0 points above Euclidean (chance: ±3.0)"),
        (0.85, "worse", "5.0 points below Euclidean (chance: ±3.0)"),
    ],
)
def test_a_gain_is_claimed_only_beyond_chance(user, learned, verdict, words):
    state = user.server.call("GET", "models/parts")
    assert {"margin", "verdict"} <= state["accuracy"].keys()
    state["accuracy"] |= {"learned": learned, "euclidean": 0.9, "margin": 0.03, "verdict": verdict}
    with user.page.route("**/v1/models/parts", lambda route: route.fulfill(json=state)):
        user.page.evaluate("dispatchEvent(new Event('datachange'))")
        expect(user.page.get_by_text(words)).to_be_visible()


def test_a_rare_label_and_a_model_of_pairs_have_scores_of_their_own(user):
    call = user.server.call
    rows = [{"features": {"x": n * 37 % 101}, "id": n} for n in range(202)]
    call("POST", "models/twins/observations", rows)
    pairs = [{"kind": "similar", "points": [n, n + 101]} for n in range(30)]
    call("POST", "models/twins/constraints", pairs)
    user.open("models/twins")
    score = call("GET", "models/twins")["constraint_score"]["learned"]
    expect(user.stat("Learned: constraints right")).to_have_text(f"{score:.1%}")
    user.card("Neighbours").get_by_title("Explain this distance").nth(2).click()
    expect(user.card("Neighbours")).to_contain_text("Chance of a match")

    labels = [{"id": row["id"], "label": row["features"]["x"] > 90} for row in rows]
    call("PATCH", "models/twins/observations", labels)
    (rare,) = call("GET", "models/twins")["accuracy"]["rare"]
    shares = [f"{rare[name]:.1%}" for name in ("share", "precision", "recall")]
    assert wait_until(lambda: user.rows("Accuracy")) == [["true", *shares, str(rare["rows"])]]
