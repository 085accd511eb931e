"""Schemathesis sends what the OpenAPI document allows, and what it forbids: never a 500."""

import subprocess
import sys
from pathlib import Path

from tests.ops.ledger import Audit, Ledger
from tests.ops.workers import working

# Left to chance, nearly every request would name a resource that does not exist. So one is named,
# and never deleted or renamed. The event stream would not end.
CONFIG = """
[parameters]
"path.name" = "plant"

[[operations]]
include-name = [
    "DELETE /v1/models/{name}", "DELETE /v1/monitors/{name}", "GET /v1/monitors/{name}/events",
    "POST /v1/models/{name}/rename", "POST /v1/monitors/{name}/rename",
]
enabled = false
"""
RUN = {
    "--checks": "not_a_server_error",
    "--phases": "examples,fuzzing",
    "--max-examples": 10,
    "--seed": 0,
    "--generation-database": "none",
    "--suppress-health-check": "all",
    "--request-timeout": 120,
}


def test_no_generated_request_fails_the_service(tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with working(None) as worker:
        Ledger(worker.http)
        bystander = Ledger(worker.http, "bystander")
        program = Path(sys.executable).with_name("schemathesis")
        flags = [f"{flag}={value}" for flag, value in RUN.items()]
        command = [program, "run", f"{worker.url}/openapi.json", *flags]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(result.stdout)
        assert result.returncode == 0, result.stdout + result.stderr + worker.log()
        assert "Traceback" not in worker.log()
        worker.restart()
        for kind in ("models", "monitors"):
            worker.call("GET", f"{kind}/plant")
        assert bystander.audit(worker.http) == Audit()
