"""Health checks, metrics, and the OpenAPI document against the routes that it describes."""

import gc
import re
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import jsonschema_rs
from prometheus_client.parser import text_string_to_metric_families

from nearwise.errors import InputError
from nearwise_service.models.resource import Model
from nearwise_service.store import Address, open_store
from tests.servers import DEADLINE_SECONDS, in_process, wait_until
from tests.service.conftest import ModelClient
from tests.service.rows import observations


def samples(http):
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_of_models_are_the_same_on_every_worker(database):
    location = database.new_schema()
    with in_process(location) as one, in_process(location) as two:
        model = ModelClient(one, "m")
        model("POST", "/observations", observations(0, 50))
        model("POST", "/observations", {}, status=422)
        here, there = samples(one), samples(two)
    assert here["nearwise_model_seen_rows", "m"] == there["nearwise_model_seen_rows", "m"] == 50
    assert 0 < there["nearwise_model_accuracy", "learned", "m"] <= 1
    route = "/v1/models/{name}/observations"
    assert here["nearwise_requests_total", "POST", route, "422"] == 1
    assert here["nearwise_request_seconds_count", route] == 2
    assert (here["nearwise_loaded_resources",], there["nearwise_loaded_resources",]) == (1, 0)


def test_a_fault_of_the_service_is_a_problem_and_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "apply", lambda *_: 1 / 0)
    with in_process(tmp_path / "nearwise.db") as http:
        last = {"Connection": "close"}  # Uvicorn closes it after such a fault.
        detail = ModelClient(http)("POST", "/observations", observations(0, 1), 500, headers=last)
        assert "log has the cause" in detail
        route = "/v1/models/{name}/observations"
        assert samples(http)["nearwise_requests_total", "POST", route, "500"] == 1


def test_refused_rows_are_let_go_without_the_collector(tmp_path, monkeypatch):
    rows = []

    def refuse(_, command):
        rows.append(weakref.ref(command.arrays["values"]))
        raise InputError("refused")

    monkeypatch.setattr(Model, "apply", refuse)
    with in_process(tmp_path / "nearwise.db") as http:
        gc.disable()
        try:
            ModelClient(http)("POST", "/observations", observations(0, 50), 422)
            wait_until(lambda: rows[0]() is None, "the rows to go", seconds=20)
        finally:
            gc.enable()


def test_a_worker_outlasts_its_database(database):
    url = database.new_schema()
    with in_process(url) as http:
        model = ModelClient(http)
        model("POST", "/observations", observations(0, 10))
        database.stop()
        try:
            refused = http.post(f"{model.url}/observations", json=observations(10, 20))
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert str(database.port) not in refused.text
            assert http.get("/healthz").status_code == 200
            assert samples(http)["nearwise_store_up",] == 0
            with in_process(url) as latecomer:
                assert latecomer.get("/readyz").status_code == 503
                database.start()
                wait_until(lambda: latecomer.get("/readyz").is_success)
        finally:
            if not database.is_running:
                database.start()
        model("POST", "/observations", observations(10, 20))
        assert model("GET")["seen"] == 20


def test_a_large_batch_holds_up_neither_the_health_checks_nor_other_models(model, monkeypatch):
    learning, release, apply = threading.Event(), threading.Event(), Model.apply

    def stalled(self, command):
        if len(command.fields.get("ids", ())) > 100:
            learning.set()
            assert release.wait(DEADLINE_SECONDS)
        return apply(self, command)

    monkeypatch.setattr(Model, "apply", stalled)
    other = ModelClient(model.http)
    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(model, "POST", "/observations", observations(0, 500))
        try:
            assert learning.wait(DEADLINE_SECONDS)
            for path in ("/healthz", "/readyz"):
                assert model.http.get(path).is_success
                assert model.http.head(path).is_success
            other("POST", "/observations", observations(0, 10))
            assert other("POST", "/neighbors", {"point": "r3"})["neighbors"][0]["id"] == "r3"
            assert not batch.done()
        finally:
            release.set()
        assert batch.result()["accepted"] == 500


def test_a_damaged_model_says_so_while_the_others_serve(location):
    with closing(open_store(location)) as store:
        with in_process(location) as http:
            for name in ("hurt", "well"):
                ModelClient(http, name)("POST", "/observations", observations(0, 10))
        hurt = store.head(Address("model", "hurt")).incarnation
        with store.database.transaction(write=True) as connection:
            for table, column in {
                "log": "data",
                "snapshots": "data",
                "resources": "summary",
            }.items():
                sql = f"UPDATE nearwise_{table} SET {column} = ? WHERE incarnation = ?"
                connection.execute(sql, (b"rot", hurt))
    with in_process(location) as http:
        model = ModelClient(http, "hurt")
        assert "backup" in model("GET", status=503)
        assert "backup" in model("POST", "/observations", observations(0, 1), status=503)
        assert ModelClient(http, "well")("GET")["seen"] == 10
        assert [listed["name"] for listed in http.get("/v1/models").json()["models"]] == ["well"]
        assert samples(http)["nearwise_model_seen_rows", "well"] == 10
        model("DELETE", status=204)
        assert model("POST", "/observations", observations(0, 1))["accepted"] == 1


def test_unknown_paths_and_methods_are_problems(model):
    assert "/docs" in model("GET", "/nothing", status=404)
    assert "GET, PUT, PATCH, DELETE" in model("POST", status=405)
    assert "takes POST" in model("GET", "/distance", status=405)


def test_every_route_refuses_a_parameter_that_it_does_not_know(trained):
    paths = trained.http.get("/openapi.json").json()["paths"]
    for path, operations in paths.items():
        for method in operations:
            url = re.sub(r"{\w+}", "1", path.replace("{name}", trained.name))
            reply = trained.http.request(method, url, params={"dry_run": "true"})
            assert reply.status_code == 422, (method, path)
            assert "'dry_run'" in reply.json()["detail"]
    assert "'limit'" in trained("GET", "/observations?limt=1", status=422)
    assert trained("GET", "?_=1700000000")["seen"] == 300


def test_head_gives_the_headers_of_a_get(trained):
    http = trained.http
    http.put(f"/v1/monitors/{trained.name}").raise_for_status()
    for url in ("/v1/models", trained.url, f"{trained.url}/map?limit=5", "/v1/models/none"):
        head, get = http.head(url), http.get(url)
        assert (head.status_code, head.content) == (get.status_code, b"")
        assert head.headers["content-length"] == get.headers["content-length"]
    endless = http.head(f"/v1/monitors/{trained.name}/events")
    assert endless.headers["content-type"].startswith("text/event-stream")
    assert http.head(f"{trained.url}/distance").status_code == 405


def test_operations_have_short_ids_of_their_own(http):
    paths = http.get("/openapi.json").json()["paths"]
    ids = [each["operationId"] for operations in paths.values() for each in operations.values()]
    assert len(set(ids)) == len(ids)
    assert max(map(len, ids)) <= 30


CSV = {"content": "flow,label\n4,normal\n", "headers": {"Content-Type": "text/csv"}}
SPECIAL_EXAMPLES = {
    "rename_model": lambda model: {"json": {"name": model.name}},
    "undo_upload": lambda model: {
        "json": {"undo": model("POST", "/observations?undoable=true", [])["undo"]}
    },
    "drop_features": lambda model: (
        model("POST", "/observations", {"features": {"spare": 1}})
        and {"json": {"features": ["spare"]}}
    ),
    "upload_observations": lambda model: CSV,
    "predict_file": lambda model: CSV,
}


def test_every_documented_example_works_and_every_answer_fits_its_schema(model):
    spec = model.http.get("/openapi.json").json()
    schemas = spec["components"]["schemas"]

    def validate(schema, value):
        jsonschema_rs.validate(schema | {"components": spec["components"]}, value)

    def examples(operation):
        content = operation.get("requestBody", {}).get("content", {})
        if special := SPECIAL_EXAMPLES.get(operation["operationId"]):
            return [special(model)]
        if "application/json" not in content:
            return [{"content": model.snapshot()} if content else {}]
        schema = content["application/json"]["schema"]
        forms = [form for form in schema.get("anyOf", [schema]) if form.get("type") != "array"]
        forms = [schemas[f["$ref"].split("/")[-1]] if "$ref" in f else f for f in forms]
        return [{"json": example} for form in forms for example in form["examples"]]

    for schema in schemas.values():
        for example in schema.get("examples", []):
            validate(schema, example)
    order = ["put", "post", "patch", "get", "delete"]
    operations = sorted(
        (
            (method, path)
            for path in spec["paths"]
            if "/models" in path
            for method in spec["paths"][path]
        ),
        key=lambda item: (order.index(item[0]), "observations" not in item[1], item[1]),
    )
    for method, path in operations:
        operation = spec["paths"][path][method]
        assert operation["description"]
        for request in examples(operation):
            url = path.format(name=model.name, id="pump-7/0001")
            reply = model.http.request(method, url, **request).raise_for_status()
            content = operation["responses"][str(reply.status_code)].get("content", {})
            if "application/json" in content:
                validate(content["application/json"]["schema"], reply.json())
