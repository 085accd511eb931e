import re

import httpx
import pytest
from fastapi import FastAPI
from starlette.routing import Mount

from nearwise_service.api.app import create_app
from nearwise_service.settings import Settings, read_settings
from tests.servers import in_process
from tests.service.rows import observations

API_KEY, READ_KEY = "a" * 32, "r" * 32
QUERIES = ("distance", "neighbors", "predict", "predictions", "transform", "similar", "search")


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    store = tmp_path_factory.mktemp("keyed") / "nearwise.db"
    with in_process(store, api_key=API_KEY, read_key=READ_KEY) as http:
        http.post("/v1/models/m/observations", json=observations(0, 20)).raise_for_status()
        yield http


@pytest.fixture(scope="module")
def operations(keyed):
    """Every documented method and path."""
    paths = keyed.get("/openapi.json").json()["paths"]
    return [
        (method.upper(), re.sub(r"{\w+}", "m", path)) for path in paths for method in paths[path]
    ]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", API_KEY, f"Basic {API_KEY}"])
def test_only_the_health_checks_need_no_key(keyed, operations, header):
    for method, path in [*operations, ("GET", "/openapi.json"), ("GET", "/nowhere")]:
        reply = keyed.request(method, path, headers={"Authorization": header})
        assert reply.status_code == (200 if path in ("/healthz", "/readyz") else 401), path
    assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_the_read_key_reads_everything_and_changes_nothing(keyed, operations):
    for method, path in operations:
        reads = method == "GET" or (method == "POST" and path.endswith(QUERIES))
        status = keyed.request(method, path, headers=bearer(READ_KEY)).status_code
        assert status != 401
        assert (status != 403) == reads, (method, path)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("DELETE", "/v1/models/m/observations/distance"),
        ("PUT", "/v1/models/neighbors"),
        ("POST", "/v1/models/m/observations?x=/distance"),
    ],
)
def test_a_name_that_looks_like_a_query_is_still_a_write(keyed, method, path):
    assert keyed.request(method, path, headers=bearer(READ_KEY)).status_code == 403


def test_a_client_can_ask_whether_its_key_writes(keyed):
    assert keyed.get("/v1/access").json() == {"write": True}
    assert keyed.get("/v1/access", headers=bearer(READ_KEY)).json() == {"write": False}


@pytest.mark.parametrize("path", ["/", "/docs", "/favicon.ico", "/static/main.js"])
def test_the_dashboards_files_need_no_key(keyed, path):
    assert keyed.get(path, headers={"Authorization": ""}).status_code == 200


@pytest.mark.anyio
async def test_the_keys_work_the_same_under_a_prefix(tmp_path):
    app = create_app(Settings(store=str(tmp_path / "db"), api_key=API_KEY, read_key=READ_KEY))
    transport = httpx.ASGITransport(FastAPI(routes=[Mount("/near", app)]))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost/near") as http:

        async def status(method, path, key="none", body=None):
            return (await http.request(method, path, json=body, headers=bearer(key))).status_code

        for path in ("/healthz", "/readyz", "/", "/static/main.js"):
            assert await status("GET", path) == 200
        assert await status("GET", "/v1/models") == 401
        assert await status("PUT", "/v1/models/m", READ_KEY) == 403
        assert await status("PUT", "/v1/models/m", API_KEY) == 201
        assert await status("POST", "/v1/models/m/neighbors", READ_KEY, {"point": [1]}) == 200
        assert (await http.get("/openapi.json", headers=bearer(READ_KEY))).json()["servers"] == [
            {"url": "/near"}
        ]
        for path, detail in {"/m/map?limit=0": "Parameter 'limit'", "/m/x": "no such path"}.items():
            reply = await http.get(f"/v1/models{path}", headers=bearer(READ_KEY))
            assert detail in reply.json()["detail"]
    await app.state.runtime.close()


def test_with_a_key_any_host_is_served(keyed):
    assert keyed.get("/v1/models", headers={"Host": "plant.example"}).status_code == 200


def test_without_a_key_other_sites_are_kept_out(tmp_path):
    with in_process(tmp_path / "nearwise.db") as http:
        for headers, status in [
            ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
            ({"Host": "[::1]:8000"}, 200),
            ({"Host": "plant.example"}, 403),
            ({"Host": "localhost.plant.example", "Origin": "http://localhost.plant.example"}, 403),
            ({"Origin": "http://plant.example"}, 403),
            ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
            ({"Origin": "null"}, 403),
        ]:
            reply = http.get("/v1/models", headers=headers)
            assert reply.status_code == status, headers
            assert "access-control-allow-origin" not in reply.headers


def test_no_auth_serves_any_host_but_no_other_origin(tmp_path):
    with in_process(tmp_path / "nearwise.db", no_auth=True) as http:
        assert http.get("/v1/models", headers={"Host": "plant.example"}).status_code == 200
        assert http.get("/v1/models", headers={"Origin": "http://other.example"}).status_code == 403


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"HOST": "0.0.0.0"}, "--no-auth"),
        ({"HOST": "0.0.0.0", "API_KEY": ""}, "--no-auth"),
        ({"READ_KEY": "hunter2"}, "needs NEARWISE_API_KEY"),
        ({"READ_KEY": "hunter2", "API_KEY": "hunter2"}, "must differ"),
        ({"API_KEY": "hunter2é"}, "NEARWISE_API_KEY: a key is printable"),
        ({"API_KEY": "hunter2", "MAX_ROWS": "many"}, "NEARWISE_MAX_ROWS"),
    ],
)
def test_unsafe_settings_are_refused_without_showing_a_key(monkeypatch, variables, named):
    for name, value in variables.items():
        monkeypatch.setenv(f"NEARWISE_{name}", value)
    with pytest.raises(ValueError, match=named) as caught:
        read_settings()
    assert "hunter2" not in str(caught.value)


def test_a_flag_beats_its_variable(monkeypatch):
    for name, value in {"PORT": "1", "STORE": "a.db", "MAX_BODY_BYTES": "1MiB"}.items():
        monkeypatch.setenv(f"NEARWISE_{name}", value)
    settings = read_settings(port=2, store=None)
    assert (settings.port, settings.store, settings.max_body_bytes) == (2, "a.db", 1 << 20)
