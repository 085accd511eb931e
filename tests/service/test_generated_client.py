"""A client that openapi-python-client makes from the OpenAPI document, against the service."""

import importlib
import io
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.servers import in_process

# It has an environment of its own, since it needs older versions of typer and httpx.
GENERATOR = shutil.which(
    "openapi-python-client", path=f"{sys.prefix}/generator/bin{os.pathsep}{os.environ['PATH']}"
)
pytestmark = pytest.mark.skipif(not GENERATOR, reason="openapi-python-client is not installed")


class Generated:
    """The generated package. Calling it runs an operation, which must succeed."""

    def __init__(self, http, log):
        self.http, self.log = http, log
        self.models = importlib.import_module("generated.models")
        self.File = importlib.import_module("generated.types").File
        self.client = importlib.import_module("generated").Client("").set_httpx_client(http)

    def __call__(self, operation, *path, **arguments):
        module = importlib.import_module(f"generated.api.{operation}")
        reply = module.sync_detailed(*path, client=self.client, **arguments)
        assert reply.status_code < 300, reply.content
        return reply.parsed


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    with in_process(folder / "nearwise.db") as http, pytest.MonkeyPatch.context() as patch:
        (folder / "openapi.json").write_bytes(http.get("/openapi.json").content)
        (folder / "config.json").write_text('{"post_hooks": []}')
        options = "--path=openapi.json --config=config.json --meta=none --output-path=generated"
        command = [GENERATOR, "generate", *options.split()]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        patch.syspath_prepend(folder)
        yield Generated(http, run.stdout + run.stderr)


def test_every_operation_and_schema_is_understood(api):
    for methods in api.http.get("/openapi.json").json()["paths"].values():
        for operation in methods.values():
            importlib.import_module(
                f"generated.api.{operation['tags'][0]}.{operation['operationId']}"
            )
    # It leaves out the named types of file, since it sends any file as bytes.
    assert not re.findall(r"(?m)^(?:Unable|Cannot|ERROR).*", api.log)


def test_rows_can_be_sent_in_every_form_and_queried(api):
    m = api.models
    one = m.Observation(features=[1.0, 2.0], label="a", id="r1", meta={"site": "north"})
    table = m.ObservationTable(columns=["0", "1"], rows=[[5.0, None]], labels=["b"])
    for body in (one, [m.Observation(features=[2.0, 2.0], label="a")], table):
        assert api("observations.add_observations", "m", body=body).new == 1
    file = api.File(io.BytesIO(b"0,1,label\n6,1,b\n"))
    assert api("observations.upload_observations", "m", body=file, header=1).new == 1

    found = api("queries.find_neighbors", "m", body=m.NeighborsQuery(point="r1", k=1))
    assert (found.neighbors[0].id, found.neighbors[0].meta) == ("r1", {"site": "north"})
    [guess] = api("queries.predict_label", "m", body=[m.PredictQuery(point=[5.5, 1.0])])
    assert guess.label == "b"
    api("observations.change_observation", "m", "r1", body=m.RowChange(meta=7))
    row = api("observations.get_observation", "m", "r1")
    assert (row.label, row.meta) == ("a", 7)
    assert api("models.get_model", "m").stored == 4


def test_readings_can_be_sent(api):
    m = api.models
    first, second = (m.NewReading.from_dict({"time": n, "values": {"flow": 1}}) for n in (1, 2))
    table = m.ReadingTable(columns=["flow"], rows=[[2.0]], times=[3.0])
    for body in (first, [second], table):
        assert api("readings.add_readings", "p", body=body).accepted == 1
    file = api.File(io.BytesIO(b"time,flow\n2026-01-05T08:00:00Z,1\n"))
    assert api("readings.upload_readings", "p", body=file).accepted == 1


@pytest.mark.parametrize(
    ("kind", "settings", "change"),
    [
        ("model", {"memory": 100, "margin": 2.0}, {"triplets": 9}),
        ("monitor", {"retention_days": 3650, "lags": 1}, {"open_after": 9}),
    ],
)
def test_a_patch_changes_only_what_was_set(api, kind, settings, change):
    Settings, Changes = (getattr(api.models, kind.title() + x) for x in ("Settings", "Changes"))
    before = api(f"{kind}s.create_{kind}", "patched", body=Settings(**settings)).config.to_dict()
    assert before.items() >= settings.items()
    assert Changes(**change).to_dict() == change
    after = api(f"{kind}s.change_{kind}", "patched", body=Changes(**change)).config.to_dict()
    assert after == before | change
