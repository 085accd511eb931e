import re
import shutil
import subprocess
from pathlib import Path

import pytest

DOCKER = Path(__file__).parents[2] / "docker"


def test_the_rules_pass_their_promtool_tests():
    if shutil.which("promtool") is None:
        pytest.skip("promtool is not installed")
    command = ["promtool", "test", "rules", "alerts.test.yml"]
    result = subprocess.run(command, cwd=DOCKER, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_use_only_series_that_the_service_exports(alarmed):
    used = set(re.findall(r"nearwise_\w+", (DOCKER / "alerts.yml").read_text()))
    exported = set(
        re.findall(r"^# TYPE (nearwise_\w+)", alarmed.http.get("/metrics").text, re.MULTILINE)
    )
    assert used
    assert used <= exported
