"""The pages on the service, against the service."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from nearwise_service.schemas.models.requests import ModelChanges, ModelSettings
from nearwise_service.settings import Settings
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


def test_the_settings_that_cannot_change_are_listed():
    (listed,) = re.findall(
        r"`PATCH` changes any setting but ([^.]*)", (DOCS / "api.md").read_text()
    )
    fixed = ModelSettings.model_fields.keys() - ModelChanges.model_fields.keys()
    assert set(re.findall(r"`(\w+)`", listed)) == fixed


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
