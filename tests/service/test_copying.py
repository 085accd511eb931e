"""Which batches are learned on a copy of the model."""

import numpy as np
import pytest

from nearwise_service.runtime.replica import Replica
from tests.servers import in_process


@pytest.mark.parametrize(("is_asked", "copies"), [(False, 0), (True, 1)])
def test_a_small_batch_is_learned_on_a_copy_only_while_queries_come(
    tmp_path, monkeypatch, is_asked, copies
):
    def send(count):
        rows = np.random.default_rng(count).normal(size=(count, 2))
        table = {"columns": ["a", "b"], "rows": rows.tolist(), "labels": [0, 1] * (count // 2)}
        http.post("/v1/models/m/observations", json=table).raise_for_status()

    fork, forked = Replica.fork, []
    monkeypatch.setattr("nearwise_service.models.learning.ASKED_SECONDS", 600)
    with in_process(tmp_path / "nearwise.db") as http:
        send(5000)
        monkeypatch.setattr(Replica, "fork", lambda self: forked.append(self) or fork(self))
        if is_asked:
            http.post("/v1/models/m/neighbors", json={"point": {"a": 0}}).raise_for_status()
        send(100)
        assert len(forked) == copies
        assert http.get("/v1/models/m").json()["seen"] == 5100
