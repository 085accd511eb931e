import json
import shutil

import numpy as np
import pytest

import nearwise
from nearwise.snapshot import pack, unpack
from nearwise_service.runtime.resource import Command
from nearwise_service.store.migrations.models import upgrade
from nearwise_service.store.migrations.stored import OldResource
from tests.core.streams import saved
from tests.fixtures.make_store import ANSWERS, STORE
from tests.servers import in_process
from tests.service.conftest import ModelClient
from tests.service.rows import NAMES, observations


def test_put_creates_once_and_then_compares(model):
    state = model("PUT", body={"memory": 100}, status=201)
    assert state["config"] == {"algorithm": "ldml", **nearwise.OnlineLDML(memory=100)._get_params()}
    assert model("PUT", body={"memory": 100, "algorithm": "ldml", "seed": 0}) == state
    assert model("PUT", body=state["config"]) == state
    assert "'memory': 100" in model("PUT", body={"memory": 200}, status=409)
    assert model("GET") == state


@pytest.mark.parametrize(
    ("algorithm", "kind"),
    [("ldml", nearwise.OnlineLDML), ("itml", nearwise.OnlineITML), ("lego", nearwise.LEGO)],
)
def test_a_model_is_the_librarys_learner(model, algorithm, kind):
    model("PUT", body={"algorithm": algorithm, "seed": 3}, status=201)
    learner, rows = kind(seed=3), observations(0, 120)
    for row in rows:
        learner.learn_one(row["features"], row["label"], id=row["id"])
    model("POST", "/observations", rows)
    assert model.snapshot() == saved(learner)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"algorithm": "pca"}, "algorithm"),
        ({"memroy": 10}, "memroy"),
        ({"memory": 1}, "memory"),
        ({"memory": 10**30}, "memory"),
        ({"step": 5}, "step"),
        ({"rank": "full"}, "rank"),
        ({"scale": 1}, "scale"),
    ],
)
def test_bad_settings_create_nothing(model, settings, named):
    assert named in model("PUT", body=settings, status=422)
    assert model.name in model("GET", status=404)


def test_freezing_holds_the_metric_while_rows_arrive(trained):
    before = trained("GET", "/metric")
    assert "frozen" in trained("PATCH", body={"frozen": True})["warnings"][0]
    trained("POST", "/observations?publish=true", observations(300, 400))
    assert trained("GET", "/metric") == before
    assert trained("GET")["seen"] == 400
    trained("PATCH", body={"frozen": False})
    assert trained("GET", "/metric")["projection"] != before["projection"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/observations", [], 200),
        ("PATCH", "", {"frozen": True}, 200),
        ("DELETE", "/observations/r7", None, 204),
    ],
)
def test_a_write_can_publish(trained, method, path, body, status):
    version = trained("GET")["version"]
    trained(method, f"{path}?publish=true", body, status)
    assert trained("GET")["version"] == version + 1


def test_patch_is_all_or_nothing(trained):
    assert "`seed` cannot change" in trained("PATCH", body={"seed": 1}, status=422)
    assert "step" in trained("PATCH", body={"memory": 50, "step": 7}, status=422)
    assert trained("GET")["stored"] == 300
    assert trained("PATCH", body={"memory": 50})["stored"] == 50


def test_listing_and_deleting(trained, http):
    def listed():
        return {model["name"]: model for model in http.get("/v1/models").json()["models"]}

    assert listed()[trained.name]["seen"] == 300
    trained("DELETE", status=204)
    trained("DELETE", status=404)
    assert trained.name not in listed()
    trained("POST", "/observations", observations(0, 1))
    assert trained("GET")["seen"] == 1


def test_the_state_shows_what_learning_gained(model):
    model("PUT", body={"vote": "distance"}, status=201)
    model("POST", "/observations", observations(0, 300))
    state = model("GET")
    assert state["features"] == sorted(NAMES)
    assert sum(state["labels"].values()) == state["stored"] == state["seen"] == 300
    accuracy = state["accuracy"]
    assert accuracy["learned"] > accuracy["euclidean"] > accuracy["last_label"]
    assert state["warnings"] == []


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        ([None] * 4, "No stored row has a label"),
        (["a"] * 4, "one label"),
        (list("abcd"), "really an id"),
        (["a"] * 150 + ["b"] * 150, "previous label"),
    ],
)
def test_warnings_say_why_nothing_is_learned(model, labels, warning):
    rows = np.random.default_rng(0).normal(size=(len(labels), 1)).tolist()
    model("POST", "/observations", {"columns": ["x"], "rows": rows, "labels": labels})
    [given] = model("GET")["warnings"]
    assert warning in given


def test_a_snapshot_moves_a_model(trained, http):
    copy, query = ModelClient(http), {"point": "r1"}
    assert copy("PUT", "/snapshot", content=trained.snapshot(), status=201)["seen"] == 300
    for model in (trained, copy):
        model("POST", "/observations", observations(300, 350))
    assert copy("POST", "/neighbors", query) == trained("POST", "/neighbors", query)
    assert copy("PUT", "/snapshot", content=saved(nearwise.LEGO()))["config"]["algorithm"] == "lego"


def test_an_imported_learners_keys_become_text(model):
    rows = np.random.default_rng(0).normal(size=(40, 12))
    learner = nearwise.OnlineLDML()
    learner.learn_many(rows, np.arange(40) % 2)
    assert model("PUT", "/snapshot", content=saved(learner), status=201)["labels"].keys() == {*"01"}
    found = model("POST", "/neighbors", {"point": rows[7].tolist(), "labels": [1]})["neighbors"]
    expected = learner.neighbors(dict(enumerate(rows[7])), labels=[1])
    assert [(n["id"], n["distance"]) for n in found] == [(str(n.id), n.distance) for n in expected]


def test_a_bad_snapshot_changes_nothing(trained):
    def learned(*labels, **extra):
        learner = nearwise.OnlineLDML()
        for label in labels:
            learner.learn_one({"x": 1.0}, label, **extra)
        return saved(learner)

    good = trained.snapshot()
    header, arrays = unpack(good)
    for bad, cause in [
        (b"", "not a nearwise snapshot"),
        (good[:-100], "damaged"),
        (pack(header, arrays | {"factor": arrays["factor"] * np.nan}), "factor"),
        (saved(nearwise.ProcessMonitor()), "ProcessMonitor"),
        (learned(1, "1"), "same as text"),
        (learned("\ud800"), "Unicode"),
        (learned("x" * 300), "NEARWISE_MAX_NAME_LENGTH"),
        (learned("a", meta=10**30), "meta"),
        (pack(header | {"meta": ["1e999"] * len(header["meta"])}, arrays), "JSON value"),
    ]:
        assert cause in trained("PUT", "/snapshot", content=bad, status=422)
    assert trained.snapshot() == good


@pytest.mark.parametrize("name", ["-x", "a b", "é", "a" * 129, "a%00", "a%0A"])
def test_a_bad_name_is_refused(http, name):
    model = ModelClient(http, name)
    assert "name" in model("GET", status=422)
    assert "128 letters" in model("POST", "/observations", observations(0, 1), status=422)


def test_a_released_model_keeps_its_vote_and_its_put(tmp_path):
    with in_process(shutil.copyfile(STORE, tmp_path / "nearwise.db")) as http:
        old, settings = ModelClient(http, "pumps"), {"memory": 64, "frozen": True}
        assert old("PUT", body=settings)["config"]["vote"] == "distance"
        assert "'vote'" in old("PUT", body=settings | {"vote": "local"}, status=409)
        assert ModelClient(http)("PUT", body=settings, status=201)["config"]["vote"] == "local"


def test_a_log_of_the_first_release_is_replayed_as_it_learned():
    state = next(p["answer"] for p in json.loads(ANSWERS.read_text()) if "config" in p["answer"])
    released = nearwise.load(STORE.with_name("ldml.nearwise")).parameters
    replayed = upgrade(OldResource(None, iter([Command("create", state["config"])]), None)).config
    assert replayed == released | state["config"]
    assert replayed["vote"] == "distance"


def test_a_renamed_model_keeps_everything(trained, http):
    before, taken, moved = trained.snapshot(), ModelClient(http), ModelClient(http)
    taken("PUT", status=201)
    trained("POST", "/rename", {"name": taken.name}, status=409)
    assert trained("POST", "/rename", {"name": moved.name}) == moved("GET")
    assert moved.snapshot() == before
    trained("GET", status=404)
