"""An engineer corrects a monitor on its history, and the history changes."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.samples import minute_of, moment, readings, typed, watched_pump
from tests.servers import wait_until

CHART = "Severity and trends"


@pytest.fixture(autouse=True)
def pump(user):
    watched_pump(user.server)
    user.open("monitors/pump")
    expect(user.card("Alarm details")).to_contain_text("Alarm 3")


def faults(user):
    return user.card("Alarms").locator("tbody td:nth-child(3)")


def rescore(user, cause):
    user.expected.add(404)  # It may delete the alarm whose similar episodes are being sought.
    banner = user.page.locator(".banner")
    expect(banner).to_contain_text(f"a change to the {cause}.")
    user.press("Rescore the history")
    expect(user.toast).to_have_text("The history is rescored.")
    expect(banner).to_be_hidden()


def ranges(user):
    stored = user.server.call("GET", "monitors/pump/baseline")["ranges"]
    return [(minute_of(each["start"]), minute_of(each["end"])) for each in stored]


def test_labels_marks_and_a_new_name_change_the_history_and_outlast_a_restart(user):
    page, details, labels = user.page, user.card("Alarm details"), user.card("Labels")
    expect(page.locator(".banner")).to_be_hidden()
    user.press("alarm 1", details)
    user.press("Label alarm 1")
    user.submit("Save", Label="leek")
    rescore(user, "labels")
    expect(faults(user)).to_have_text(["leek?", "unknown fault", "leek"])
    expect(faults(user).locator(".badge")).to_have_text(["leek"])

    user.press("Rename leek", labels)
    user.submit("Save", Label="leak")
    user.press("alarm 2", details)
    expect(details).to_contain_text("Alarm 2: unknown fault")
    user.press("Mark alarm 2 as normal")
    user.submit("Mark as normal")
    expect(details).to_contain_text("Alarm 2: marked normal")
    rescore(user, "labels")
    expect(faults(user)).to_have_text(["leak?", "leak"])

    user.expected |= {404, "net", 503}  # A refresh may cross the renaming, or the restart.
    user.press("Rename monitor")
    user.submit("Rename", Name="pump-2")
    expect(page.get_by_role("heading", level=1)).to_have_text("pump-2")
    user.server.kill()
    user.server.start()
    page.reload()
    expect(faults(user)).to_have_text(["leak?", "leak"])
    expect(details).to_contain_text("Most likeleak")
    expect(labels.locator(".badge")).to_have_text(["leak", "marked normal"])
    expect(page.locator(".banner")).to_be_hidden()
    page.get_by_label("Superseded too").check()
    expect(faults(user)).to_have_text(["leak?", "marked normalsuperseded", "leak"])
    page.get_by_label("Superseded too").uncheck()

    for name in ("the mark", "leak"):
        user.press(f"Remove {name}", labels)
        user.submit("Remove")
    expect(labels).to_contain_text("No faults are labelled")
    rescore(user, "labels")
    expect(faults(user)).to_have_text(["unknown fault"] * 3)


def test_a_mark_first_shows_what_it_would_silence(user):
    call, held = user.server.call, []
    call("POST", "monitors/pump/labels", {"alarm": 1, "label": "leak"})
    with user.page.route("**/labels?preview=true", lambda route: held.append(route)):
        user.press("Mark alarm 3 as normal")
        expect(user.button("Mark as normal", user.dialog)).to_be_disabled()
        wait_until(lambda: user.page.evaluate("1") and held, "the preview")[0].continue_()
    expect(user.card("Preview")).to_contain_text("It would silence 2 stored alarms")
    expect(user.card("Preview")).to_contain_text("labelled as faults")
    assert {row[0]: row[2] for row in user.rows("Preview")} == {"1": "leak", "3": "unknown fault"}
    user.submit("Cancel")
    assert len(call("GET", "monitors/pump/labels")["labels"]) == 1


def test_a_marked_alarm_needs_no_acknowledgement_and_leaves_the_similar_episodes(user):
    call, details = user.server.call, user.card("Alarm details")
    expect(details).to_contain_text("alarm 2, not labelled")
    call("POST", "monitors/pump/labels", {"alarm": 2, "normal": True})
    expect(user.button("Acknowledge these 2")).to_be_visible()
    expect(user.button("Acknowledge alarm 2")).to_have_count(0)
    expect(user.card("Alarm report")).to_contain_text("3, of which 2 unacknowledged")
    expect(details).not_to_contain_text("alarm 2, not labelled")


def test_similar_episodes_lose_an_alarm_that_a_rescore_deletes(user):
    call, details = user.server.call, user.card("Alarm details")
    user.press("All")
    call("PATCH", "monitors/pump", {"treatments": {"pressure": "ignore"}})
    with user.page.expect_response("**/similar"):
        expect(user.button("Rescore the history")).to_be_visible()
    expect(details).to_contain_text("alarm 2, not labelled")
    call("POST", "monitors/pump/rescore", {"start": typed(550), "end": typed(750)})
    expect(faults(user)).to_have_count(2)
    expect(details).not_to_contain_text("alarm 2, not labelled", timeout=15_000)


def test_a_change_whose_answer_was_lost_is_made_once(user):
    def lose(route):
        if route.request.method == "GET" or "preview" in route.request.url:
            return route.fallback()
        route.fetch()
        return route.abort()

    def twice(action, path, **fields):
        with user.page.route(path, lose):
            user.submit(action, **fields)
            expect(user.dialog.get_by_role("alert")).to_contain_text("does not answer")
        user.submit(action)
        expect(user.dialog).to_have_count(0)

    user.expected.add("net")
    user.press("Label alarm 3")
    twice("Save", "**/labels", Label="leak")
    assert len(user.server.call("GET", "monitors/pump/labels")["labels"]) == 1

    spans = [(0, 150), (200, 399), (480, 590)]
    three = [{"start": typed(start), "end": typed(end)} for start, end in spans]
    user.server.call("PUT", "monitors/pump/baseline", {"ranges": three})
    expect(user.button("Remove range 3")).to_be_visible()
    user.press("Remove range 1")
    twice("Remove", "**/baseline/ranges/0")
    assert ranges(user) == spans[1:]


def test_a_first_baseline_finds_the_alarms_that_its_preview_promised(user):
    call = user.server.call
    for table in (readings(0, 40, "flow"), readings(40, 500), readings(500, 540, "speed")):
        call("POST", "monitors/new/readings", table)
    user.open("monitors/new")
    expect(user.stat("State")).to_have_text("No baseline")
    user.select(typed(100), typed(499))
    user.press("Set as baseline")
    expect(user.card("Preview")).to_contain_text("It judges the 40 readings after it")
    assert user.rows("Preview")[0][6] == "1"
    user.submit("Set baseline")
    expect(faults(user)).to_have_count(1)


def test_an_error_names_a_field_as_its_form_does(user):
    user.expected.add(422)
    problem = user.dialog.get_by_role("alert")
    user.press("Settings")
    user.dialog.get_by_label("On-delay").fill("5000000")
    user.submit("Save")
    expect(problem).to_contain_text("On-delay (readings): ")
    expect(problem).not_to_contain_text("open_after")
    user.submit("Cancel")
    user.press("Shelve")
    user.submit("Shelve", Reason="long " * 300)
    expect(problem).to_contain_text("Reason: ")


def test_an_input_is_chosen_and_is_told_of_beyond_its_range(user):
    user.press("Settings")
    user.dialog.get_by_text("Inputs, and how").click()
    user.dialog.get_by_label("Watch speed").select_option("As an input")
    user.submit("Save")
    expect(user.card("Baseline")).to_contain_text("Inputsspeed")
    assert user.server.call("GET", "monitors/pump")["config"]["inputs"] == ["speed"]
    faster = readings(1000, 1020) | {"rows": [[16 + step / 50] * 4 for step in range(20)]}
    user.server.call("POST", "monitors/pump/readings", faster)
    expect(user.page.get_by_text("Inputs beyond their range")).to_contain_text("speed")


def test_a_change_is_tried_on_one_range(user):
    user.server.call("POST", "monitors/pump/labels", {"alarm": 1, "label": "leak"})
    user.server.call("POST", "monitors/pump/labels", {"alarm": 2, "normal": True})
    user.select(typed(750), typed(999))
    user.press("Rescore these")
    expect(faults(user)).to_have_text(["leak?", "marked normal", "leak"])
    expect(user.button("Rescore the history")).to_be_visible()


def test_a_doubtful_label_is_warned_of_and_each_correction_can_be_undone(user):
    names = user.card("Labels").locator(".badge")
    user.press("Label alarm 3")
    user.submit("Save", Label="Normal")
    expect(user.dialog.get_by_role("listitem")).to_contain_text("mark")
    expect(names).to_have_text(["Normal"])
    user.submit("Undo")
    expect(names).to_have_count(0)

    user.select(typed(600), typed(660))
    user.press("Mark as normal", user.card(CHART))
    user.submit("Mark as normal")
    expect(faults(user).nth(1)).to_have_text("marked normal")
    user.press("Undo", user.toast)
    expect(faults(user).nth(1)).to_have_text("unknown fault")

    for alarm, label in ((1, "wear"), (2, "leak"), (3, "wear")):
        user.server.call("POST", "monitors/pump/labels", {"alarm": alarm, "label": label})
    expect(names).to_have_count(3)
    user.button("Rename wear", user.card("Labels")).first.click()
    user.dialog.get_by_label("Rename all 2").check()
    user.submit("Save", Label="Leak")
    expect(user.dialog.get_by_role("listitem")).to_contain_text("case")
    expect(names).to_have_text(["Leak", "leak", "Leak"])
    user.submit("Undo")
    expect(names).to_have_text(["wear", "leak", "wear"])


def test_a_baseline_is_previewed_replaced_widened_trimmed_and_set_again(user):
    preview, card = user.card("Preview"), user.card("Baseline")
    alarms = preview.locator("table").first.locator("td:nth-child(7)")
    user.select(typed(0), typed(999))
    user.press("Set as baseline")
    user.submit("Set baseline")
    expect(user.dialog.locator("input:invalid")).to_have_count(2)
    user.dialog.get_by_label("Replace the baseline").check()
    expect(preview).to_contain_text("Sensitivity of each tag")
    now, foreseen = map(int, alarms.all_text_contents())
    assert now == 3
    assert ranges(user) == [(0, 399)]
    user.submit("Set baseline")
    expect(user.stat("State")).to_have_text("Waiting")
    expect(user.page.get_by_text("too many tags are missing")).to_be_hidden()
    rescore(user, "baseline")
    expect(faults(user)).to_have_count(foreseen)
    assert ranges(user) == [(0, 999)]

    card.get_by_text("Earlier baselines").click()
    user.press("Set baseline 1 again")
    expect(alarms).to_have_text([str(foreseen), "3"])
    user.submit("Set baseline")
    rescore(user, "baseline")
    expect(faults(user)).to_have_count(3)

    user.select(typed(480), typed(590))
    user.press("Set as baseline")
    user.dialog.get_by_label("Add to the baseline").check()
    user.submit("Set baseline")
    user.press("Remove range 1")
    expect(preview).to_contain_text("Would be")
    assert ranges(user) == [(0, 399), (480, 590)]
    user.submit("Remove")
    expect(user.button("Remove range 1")).to_be_hidden()
    assert ranges(user) == [(480, 590)]


def test_an_excursion_in_the_baseline_is_shown_and_can_be_restored(user):
    span = {"start": moment(0).isoformat(), "end": moment(415).isoformat()}
    user.server.call("PUT", "monitors/pump/baseline", {"ranges": [span]})
    card = user.card("Baseline")
    card.get_by_text("1 excursion").click()
    line = card.get_by_role("row").filter(has_text="flow").filter(has_text="2025")
    line.get_by_text("Mark as normal").click()
    user.submit("Mark as normal")
    expect(line).to_contain_text("Marked normal")
    (mark,) = user.server.call("GET", "monitors/pump/labels")["labels"]
    assert [minute_of(mark["start"]), minute_of(mark["end"])] == pytest.approx([400, 415], abs=3)


def test_settings_are_saved_and_a_stopped_pump_is_off(user):
    call = user.server.call
    before = call("GET", "monitors/pump")["config"]
    user.press("Settings")
    expect(user.dialog.get_by_label("Normal readings over the limit")).to_have_value("0.1")
    user.dialog.get_by_label("On-delay").fill("5")
    expect(user.dialog).to_contain_text("About 5 min.")
    user.dialog.get_by_label("Deadband").fill("7")
    user.dialog.get_by_label("While the tag").select_option("speed")
    user.dialog.get_by_label("The value").fill("1.5")
    user.dialog.get_by_label("Settling").fill("4")
    user.dialog.get_by_text("how each tag is watched").click()
    user.dialog.get_by_label("Watch pressure").select_option("Not at all")
    call("PATCH", "monitors/pump", {"retention_days": 30})
    user.submit("Save")
    rescore(user, "settings")
    assert call("GET", "monitors/pump")["config"] == before | {
        "open_after": 5,
        "deadband": 0.07,
        "running": {"tag": "speed", "above": 1.5, "settle": 4},
        "treatments": {"pressure": "ignore"},
        "retention_days": 30,
    }
    expect(faults(user)).to_have_count(2)

    call("POST", "monitors/pump/readings", readings(1000, 1050) | {"rows": [[0, 0, 0, 0]] * 50})
    expect(user.stat("State")).to_have_text("Off")
    stop = [f"{moment(minute):%Y-%m-%dT%H:%M}:00.000" for minute in (1000, 1049)]
    wait_until(lambda: stop in ([s["x0"], s["x1"]] for s in user.shapes()), "the shaded stop", 60)


def test_a_rescore_shows_its_progress(user):
    def halfway(route):
        rescoring = {"start": None, "end": None, "done": 400, "total": 1000}
        route.fulfill(json=user.server.call("GET", "monitors/pump") | {"rescoring": rescoring})

    with user.page.route("**/v1/monitors/pump", halfway):
        user.press("All")
        expect(user.page.locator(".banner")).to_have_text("Rescoring: 400 of 1,000 readings")
        assert user.page.get_by_role("progressbar").evaluate("bar => bar.position") == 0.4
