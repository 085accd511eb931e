"""The pages on the service, against the service."""

import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from nearwise_service.settings import Settings
from nearwise_service.warmup import warm_up
from tests.pages import blocks
from tests.servers import in_process

DOCS = Path(__file__).parents[2] / "docs"


def test_every_example_of_the_model_routes_works(tmp_path):
    if not (shutil.which("curl") and shutil.which("bash")):
        pytest.skip("curl or bash is not installed")
    examples = blocks(DOCS / "api.md", "sh")
    strict = 'set -e; curl() { command curl -sS --noproxy "*" --fail-with-body "$@"; }\n'
    with in_process(tmp_path / "nearwise.db") as http:
        script = strict + "".join(examples).replace(":8000", f":{http.base_url.port}")
        run = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-500:] + run.stderr
        assert http.get("/v1/models/pumps").json()["labels"] == {"normal": 3, "leak": 3}


def test_every_setting_is_listed_with_its_default(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("NEARWISE_")]:
        monkeypatch.delenv(variable)
    defaults = Settings()
    page = (DOCS / "service.md").read_text()
    listed = dict(re.findall(r"^\| `(NEARWISE_\w+)`[^|]*\| ?([^|]*?) \|", page, re.MULTILINE))
    assert set(listed) == {f"NEARWISE_{name.upper()}" for name in Settings.model_fields}
    for variable, default in listed.items():
        monkeypatch.setenv(variable, default)
    assert Settings() == defaults


def test_the_architecture_names_each_module_that_a_row_or_a_query_crosses(tmp_path):
    service, crossed = str(DOCS.parent / "service" / "nearwise_service"), set()

    def record(frame, event, _):
        if event == "call" and (file := frame.f_code.co_filename).startswith(f"{service}/"):
            crossed.add(file.removeprefix(f"{service}/").removesuffix(".py"))

    page = (DOCS / "architecture.md").read_text()
    sections = dict(re.findall(r"^## (.*)\n([^#]*)", page, re.MULTILINE))
    warm_up()
    threading.setprofile(record)
    try:
        with in_process(tmp_path / "nearwise.db") as http:
            for section, route, body in [
                ("The way of a row", "observations", {"features": [1], "label": "a"}),
                ("The way of a query", "neighbors", {"point": [1]}),
            ]:
                http.post(f"/v1/models/m/{route}", json=body).raise_for_status()
                crossed.clear()
                http.post(f"/v1/models/m/{route}", json=body).raise_for_status()
                in_folders = {module for module in list(crossed) if "/" in module}
                named = set(re.findall(r"`([\w/]+)`", sections[section]))
                assert "store/log" in in_folders
                assert in_folders - {"runtime/jobs"} <= named
    finally:
        threading.setprofile(None)
    for module in re.findall(r"`(\w+(?:/\w+)+)`", page):
        assert any(DOCS.parent.glob(f"*/nearwise*/{module}.py")), module
