import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearwise_service.cli import transfer
from nearwise_service.client import Client, ServiceError
from tests.cli.conftest import start
from tests.cli.tables import labelled, plant, saved
from tests.servers import wait_until


def seen(server, name):
    return server.http.get(f"/v1/models/{name}").json().get("seen", 0)


def stored(server, name):
    return server.call("GET", f"models/{name}/observations?limit=10000")["observations"]


def readings(server, name):
    return server.call("GET", f"monitors/{name}/readings?limit=10000")["readings"]


def test_a_model_gets_each_row_once(run, server, name):
    frame = pd.concat([labelled(1000, noise=1)] * 4)
    result = run("send", saved(frame, "table.csv.gz"), "--model", name, "--json").json
    assert (result["rows"], result["columns"], result["new"]) == (4000, 2, 4000)
    rows = [row["features"] | {"label": row["label"]} for row in stored(server, name)]
    assert rows == frame.to_dict("records")
    assert "Rows that it had already: 4,000." in run("send", "table.csv.gz", "--model", name).out
    assert seen(server, name) == 4000


def test_labels_under_another_name_are_asked_for(run, name):
    file = saved(labelled(20).rename(columns={"label": "state"}))
    assert "--label NAME" in run("send", file, "--model", name).err


def test_a_file_that_has_grown_adds_only_its_new_rows(run, server, name):
    frame = labelled(150)
    run("send", saved(frame[:100]), "--model", name)
    assert run("send", saved(frame), "--model", name, "--json").json["new"] == 50
    assert seen(server, name) == 150


ROWS = [f"{row % 7}.5,{row},{'xy'[row % 2]}" for row in range(52)]
DATED = [f"{row // 4 + 1:02}/03/2025,{cells}" for row, cells in enumerate(ROWS)]
LONG = [f"2025-03-01 08:{row // 2:02},{'ab'[row % 2]},{row}" for row in range(40)]
GROWTH = {
    "dates become clear": (["date,a,b,label", *DATED[:48]], ["date,a,b,label", *DATED], 52),
    "newest first": (["a,b,label", *ROWS[1:]], ["a,b,label", *ROWS], 52),
    "sorted anew": (["a,b,label", *ROWS[:40]], ["a,b,label", *sorted(ROWS)], 52),
    "a column's first number": (
        ["a,b,label,c", *(f"{row}," for row in ROWS)],
        ["a,b,label,c", *(f"{row}," for row in ROWS), "1,2,x,3"],
        53,
    ),
    "saved by another program": (["a,b", "1,2.50", "3,4"], ["b,a", "2.5,1.0", "4,3.0", "5,6"], 3),
    "another copy": (["a,b", "1,2", "3,4", "1,2"], ["a,b", "1,2", "3,4", "1,2", "1,2"], 4),
    "some ids": (["id,a", "p,1", ",2", "q,3"], ["id,a", ",4", "p,1", ",2", "q,3"], 4),
    "long form": (["time,tag,value", *LONG[2:]], ["time,tag,value", *LONG], 20),
}


def send_lines(run, name, lines, *flags):
    Path("log.csv").write_text("\n".join(lines))
    return run("send", "log.csv", "--model", name, "--json", *flags).json


@pytest.mark.parametrize(("before", "after", "rows"), GROWTH.values(), ids=list(GROWTH))
def test_a_row_is_known_however_its_file_grows(run, server, name, before, after, rows):
    send_lines(run, name, before)
    send_lines(run, name, after)
    assert (seen(server, name), len(stored(server, name))) == (rows, rows)


@pytest.mark.parametrize("flags", [[], ["--shuffle", "--id-prefix", "p/", "--source", "log"]])
def test_a_grown_file_leaves_corrections_alone(run, server, name, flags):
    send_lines(run, name, ["a,b,label", *ROWS[:30]], *flags)
    change = {"id": stored(server, name)[0]["id"], "label": "corrected", "meta": {"by": "Ann"}}
    server.call("PATCH", f"models/{name}/observations", change)
    assert send_lines(run, name, ["a,b,label", *ROWS[:31]], *flags)["new"] == 1
    assert any(change.items() <= row.items() for row in stored(server, name))


def test_two_files_of_a_few_categories_keep_their_own_rows(run, server, name):
    cells = np.random.default_rng(0).integers([3, 4, 2], size=(500, 3))
    lines = [f"{'pqr'[a]},{b},{'xy'[c]}" for a, b, c in cells]
    send_lines(run, name, ["a,b,label", *lines[:200]])
    assert send_lines(run, name, ["a,b,label", *lines[200:400]])["new"] >= 197
    assert send_lines(run, name, ["a,b,label", *lines[200:]])["new"] == 100


def test_files_whose_rows_agree_by_chance_are_kept_apart_by_a_prefix(run, name):
    send_lines(run, name, ["a,b", "1,2", "3,4"])
    other = ["a,b", "1,2", "1,2", "5,6"]
    assert send_lines(run, name, other, "--id-prefix", "other/")["new"] == 3
    assert "its own --id-prefix" in str(send_lines(run, name, other)["warnings"])


@pytest.mark.parametrize(
    "loss", ["model deleted", "renamed", "rows deleted", "restored", "replaced", "pushed out"]
)
def test_a_file_is_stored_again_after_its_rows_are_lost(run, server, name, loss):
    def rows():
        return {row["id"]: row["features"] for row in stored(server, name)}

    url = f"models/{name}"
    server.call("PUT", url, {"memory": 16 if loss == "pushed out" else 64})
    empty = server.http.get(f"/v1/{url}/snapshot").content
    frame = labelled(50).assign(id=range(50))
    run("send", saved(frame), "--model", name)
    match loss:
        case "model deleted":
            server.call("DELETE", url)
        case "renamed":
            server.call("POST", f"{url}/rename", {"name": f"{name}-old"})
        case "rows deleted":
            server.call("DELETE", f"{url}/observations/7")
        case "restored":
            server.call("PUT", f"{url}/snapshot", content=empty)
        case "replaced":
            run("send", saved(labelled(50, seed=1).assign(id=range(50)), "b.csv"), "--model", name)
        case "pushed out":
            server.call("PATCH", url, {"memory": 64})
    assert run("send", "table.csv", "--model", name, "--json").json["new"] > 0
    expected = frame.drop(columns="label").astype({"id": str}).set_index("id")
    assert rows() == expected.to_dict("index")


def test_an_interrupted_file_that_replaces_rows_counts_once(run, server, name, lose_answers):
    server.call("PUT", f"models/{name}", {"memory": 16})
    file = saved(labelled().assign(id=[row // 2 for row in range(400)]))
    lose_answers(3, 6)
    assert run("send", file, "--model", name).status == 3
    assert run("send", file, "--model", name).status == 0
    assert seen(server, name) == 400


def test_an_interrupted_run_is_finished_by_the_next(run, server, name):
    """The memory is small, so the rows of the first run have long left it."""
    rows = 15_000
    server.call("PUT", f"models/{name}", {"memory": 64, "triplets": 1})
    with start("send", saved(labelled(rows, noise=0)), "--model", name) as process:
        wait_until(lambda: seen(server, name) or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        _, err = process.communicate()
    if seen(server, name) < rows:
        assert process.returncode == 130
        assert err.startswith(b"Interrupted.")
    assert b"Traceback" not in err
    assert run("send", "table.csv", "--model", name, "--json").json["rows"] == rows
    assert seen(server, name) == rows


@pytest.fixture
def lose_answers(monkeypatch):
    """From the nth write on, `count` writes reach the server but their answers are lost."""
    monkeypatch.setattr("nearwise_service.client.transport.FIRST_PAUSE", 0)
    monkeypatch.setattr(transfer, "BATCH_ROWS", 100)
    request = Client.request

    def lose(nth, count):
        losses = [False] * (nth - 1) + [True] * count

        def lossy(self, method, *arguments, **options):
            reply = request(self, method, *arguments, **options)
            if method == "POST" and losses and losses.pop(0):
                raise ServiceError("No answer.")
            return reply

        monkeypatch.setattr(Client, "request", lossy)

    return lose


def test_a_lost_answer_is_retried_and_counts_once(run, server, name, lose_answers):
    server.call("PUT", f"models/{name}", {"memory": 16})
    lose_answers(2, 2)
    assert run("send", saved(labelled()), "--model", name).status == 0
    assert seen(server, name) == 400


def test_a_lasting_outage_says_how_far_it_got(run, server, name, lose_answers):
    server.call("PUT", f"models/{name}", {"memory": 16})
    lose_answers(3, 6)
    status, _, err = run("send", saved(labelled()), "--model", name)
    assert (status, seen(server, name)) == (3, 300)
    assert "The first 200 rows are stored" in err
    assert run("send", "table.csv", "--model", name, "--json").json["new"] == 100


def test_a_monitor_gets_a_file_oldest_first(run, server, name):
    frame = plant(2100)
    result = run("send", saved(frame[::-1]), "--monitor", name, "--json").json
    assert not any("Late" in warning for warning in result["warnings"])
    values = [reading["values"] for reading in readings(server, name)]
    assert values == frame.drop(columns="time").to_dict("records")
    assert run("send", "table.csv", "--monitor", name, "--json").json["new"] == 0


def test_more_tags_for_the_same_times_are_new(run, server, name):
    frame = plant(10)
    run("send", saved(frame[["time", "flow"]]), "--monitor", name)
    long_form = frame.drop(columns="flow").melt("time", var_name="tag")
    assert run("send", saved(long_form), "--monitor", name, "--json").json["new"] == 10
    assert readings(server, name)[0]["values"] == frame.drop(columns="time").iloc[0].to_dict()


def test_options_and_notes_of_the_reader(run, server, name):
    frame = pd.DataFrame({"x": [1, -200, "Bad"], "y": [1, 2, 3], "z": 0, "kind": list("aba")})
    options = ["--missing", "-200", "--ignore", "z", "--label", "kind"]
    status, _, err = run("send", saved(frame), "--model", name, *options)
    assert status == 0
    assert "Note: Line 4, column 'x': 'Bad'" in err
    features = [row["features"] for row in stored(server, name)]
    assert features == [{"x": 1, "y": 1}, {"y": 2}, {"y": 3}]


def test_shuffled_rows_keep_their_ids_and_their_lines(run, server, name):
    file = saved(labelled(60).sort_values("label"))
    flags = ["--model", name, "--source", "march"]
    assert run("send", file, *flags, "--shuffle").status == 0
    lines = [row["meta"]["_line"] for row in stored(server, name)]
    assert lines != sorted(lines) == list(range(2, 62))
    assert run("send", file, *flags, "--json").json["new"] == 0


def test_files_with_one_source_are_numbered_as_uploads(run, server, name, monkeypatch):
    monkeypatch.setattr(transfer, "BATCH_ROWS", 2)
    for rows in ROWS[:3], ROWS[3:6], ROWS[3:6]:
        send_lines(run, name, ["a,b,label", *rows], "--source", "log")
    first = [{"_file": "log", "_line": line} for line in (2, 3, 4)]
    second = [meta | {"_upload": 2} for meta in first]
    assert [row["meta"] for row in stored(server, name)] == first + second


def test_a_row_that_has_moved_in_its_source_is_a_repeat(run, name):
    send_lines(run, name, ["id,a", "p,1"], "--source", "log")
    assert send_lines(run, name, ["id,a", "q,2", "p,1"], "--source", "log")["new"] == 1


def test_the_clients_batches_are_one_upload(server, name, monkeypatch):
    monkeypatch.setattr("nearwise_service.client.resource.BATCH_ROWS", 2)
    with Client(server.url) as client:
        answer = client.model(name).learn_many([[1], [2], [3]], source="log")
    assert answer["upload"] == 1
    metas = [row["meta"] for row in stored(server, name)]
    assert metas == [{"_file": "log", "_line": line} for line in (1, 2, 3)]


def test_a_model_whose_first_upload_was_undone_takes_the_files_settings(run, server, name):
    with Client(server.url) as client:
        model = client.model(name)
        model.undo(model.upload(b"a,label\n1,x\n2,y\n", undoable=True)["undo"])
        lines = ["a,k,label", "1,u,0.5", "2,v,1.5"]
        send_lines(run, name, lines, "--target", "number", "--categorical", "k")
        assert model.state()["categories"] == {"k": ["u", "v"]}
    assert [row["label"] for row in stored(server, name)] == [0.5, 1.5]


def test_another_target_than_the_models_is_refused(run, server, name):
    server.call("PUT", f"models/{name}", {})
    status, _, err = run("send", saved(labelled(4)), "--model", name, "--target", "number")
    assert (status, seen(server, name)) == (1, 0)
    assert "target is 'label', and cannot change" in err


def test_a_preview_names_the_flags_that_keep_two_files_apart(run, server, name):
    first, second = (labelled(30, seed=seed).assign(id=range(30)) for seed in (1, 2))
    run("send", saved(first), "--model", name)
    file = saved(second.rename(columns={"signal": "Signal"}), "april.csv")
    out = run("send", file, "--model", name, "--preview").out
    assert all(part in out for part in ("30 would replace", "--id-prefix", "--ignore-case"))
    assert seen(server, name) == 30
    skipping = run("send", file, "--model", name, "--skip-stored", "--ignore-case", "--json")
    assert skipping.json["new"] == 0
    run("send", file, "--model", name, "--id-prefix", "april/", "--ignore-case")
    rows = stored(server, name)
    assert (len(rows), rows[30]["id"]) == (60, "april/0")
    assert rows[30]["features"]["signal"] == second.signal[0]


def test_a_monitor_gets_a_log_of_changes_as_full_rows(run, server, name):
    log = "time,tag,value\n" + "2025-03-01 08:00,a,1\n2025-03-01 08:00,b,5\n2025-03-01 08:02,a,2\n"
    Path("log.csv").write_text(log)
    run("send", "log.csv", "--monitor", name, "--resample", "1min")
    values = [reading["values"] for reading in readings(server, name)]
    assert values == [{"a": 1, "b": 5}, {"a": 1, "b": 5}, {"a": 2, "b": 5}]


def test_a_preview_for_a_monitor_stores_nothing(run, server, name):
    out = run("send", saved(plant(10)), "--monitor", name, "--preview").out
    assert "Tags: flow, temperature, pressure." in out
    assert "Of 10 rows: 10 new." in out
    assert server.http.get(f"/v1/monitors/{name}").status_code == 404
