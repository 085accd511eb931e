"""The examples in the README and the manual."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    """The fenced examples of a page. A relative path starts at the checkout's root."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_shell(page, http):
    """Run a page's shell examples as one script, on the server of this client. Gives the output."""
    if shutil.which("curl") is None:
        pytest.skip("curl is not installed")
    url = str(http.base_url).rstrip("/")
    script = "".join(blocks(page, "sh")).replace("http://127.0.0.1:8000", url)
    script = re.sub(r"curl --no-buffer .*", "", script)  # An event stream has no end.
    script = script.replace("curl ", "curl --silent --fail-with-body --noproxy '*' ")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"NEARWISE_URL": url, "PATH": path}
    result = subprocess.run(["sh", "-ec", script], env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-1000:] + result.stderr
    return result.stdout
