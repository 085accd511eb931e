"""What can be checked of the image without a container engine."""

import subprocess
import sys
from pathlib import Path

from numba.core.dispatcher import Dispatcher

from nearwise_service.warmup import warm_up
from tests.ops.ledger import Ledger
from tests.ops.mutants import rows
from tests.servers import in_process

ROOT = Path(__file__).parents[2]


def kernels_in_use():
    return {
        (name, str(signature))
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("nearwise")
        for name, kernel in vars(module).items()
        if isinstance(kernel, Dispatcher)
        for signature in kernel.signatures
    }


def use_the_service(http):
    """Models of each sort and a monitor, through every route that computes."""

    def call(method, path, body=None, **options):
        return http.request(method, f"/v1/{path}", json=body, **options).raise_for_status()

    values = rows(200).tolist()
    table = {"columns": list(range(6)), "rows": values, "labels": ["a", "b", "c", None] * 50}
    for name, settings in {"ldml": {}, "itml": {"rank": 2}, "lego": {"memory": 16}}.items():
        model = f"models/{name}"
        call("PUT", model, {"algorithm": name, **settings})
        ids = call("POST", f"{model}/observations", table).json()["ids"]
        call("POST", f"{model}/observations", {"features": {"0": 1, "new": None}, "label": "a"})
        call("PUT", f"{model}/snapshot", content=call("GET", f"{model}/snapshot").content)
        call("POST", f"{model}/constraints", {"kind": "quadruplet", "points": ids[-4:]})
        call("PATCH", f"{model}/observations/{ids[-1]}", {"label": "a"})
        call("DELETE", f"{model}/observations/{ids[-2]}")
        call("POST", f"{model}/distance", {"a": ids[-3], "b": ids[-1], "explain": True})
        for route in ("neighbors", "predict", "transform"):
            call("POST", f"{model}/{route}", {"point": ids[-1]})
            call("POST", f"{model}/{route}", [{"point": ids[-1]}] * 2)
        for route in ("metric", "importance", "hardest", "map"):
            call("GET", f"{model}/{route}")
    Ledger(http)
    faulty = [{"values": {"flow": a + 5, "pressure": b, "level": c}} for a, b, c, *_ in values]
    call("POST", "monitors/plant/readings", faulty[:100])
    call("POST", "monitors/plant/labels", {"alarm": 1, "label": "leak"})
    call("POST", "monitors/plant/readings", [*faulty[100:], {"values": {"flow": 5, "level": 0}}])
    call("POST", "monitors/plant/similar", {"alarm": 1})
    call("PATCH", "monitors/plant", {"lags": 0})
    call("POST", "monitors/plant/readings", faulty[0])


def main(store):
    warm_up()
    compiled = kernels_in_use()
    with in_process(store) as http:
        use_the_service(http)
    assert compiled
    assert kernels_in_use() == compiled, f"the image lacks {kernels_in_use() - compiled}"


def test_the_build_compiles_every_kernel_that_the_service_uses(tmp_path):
    """In a new process, since this one's kernels depend on which tests ran before."""
    command = [sys.executable, "-m", __name__, tmp_path / "nearwise.db"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    main(sys.argv[1])
