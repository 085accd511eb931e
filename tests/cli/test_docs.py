"""The examples in the manual, run as they are written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nearwise_service.file_options import OPTIONS
from tests.cli.conftest import KEY
from tests.pages import blocks

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["cli.md", "files.md"])
def test_the_examples_work(server, name, page):
    script = "".join(blocks(DOCS / page, "sh"))
    if "curl" in script and not shutil.which("curl"):
        pytest.skip("curl is not installed")
    script = script.replace("http://127.0.0.1:8000", server.url).replace(
        "curl ", f"curl --fail --noproxy '*' -H 'Authorization: Bearer {KEY}' "
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Sent " in done.stdout


def test_every_option_is_described():
    page = (DOCS / "files.md").read_text("utf-8")
    assert [name for name in OPTIONS if f"`{name}`" not in page] == []
