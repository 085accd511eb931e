"""A store in the first released format, which every version must open."""

import json
import shutil
from contextlib import closing

import pytest

from nearwise_service.runtime import registry
from nearwise_service.store import Address, open_store
from tests.fixtures.make_store import ANSWERS, STORE
from tests.servers import in_process


def assert_holds(answer, recorded, place):
    """An answer may gain fields, and another processor may round its numbers differently."""
    if isinstance(recorded, dict):
        for field, value in recorded.items():
            assert_holds(answer[field], value, f"{place}.{field}")
    elif isinstance(recorded, list):
        for index, (item, value) in enumerate(zip(answer, recorded, strict=True)):
            assert_holds(item, value, f"{place}[{index}]")
    elif isinstance(recorded, float):
        assert answer == pytest.approx(recorded, rel=1e-4), place
    else:
        assert answer == recorded, place


def test_it_gives_the_answers_that_it_gave_when_it_was_made(tmp_path, caplog, monkeypatch):
    copy = shutil.copyfile(STORE, tmp_path / "nearwise.db")
    with closing(open_store(str(copy))) as store:
        for address in (Address("model", "pumps"), Address("monitor", "tank")):
            head = store.head(address)
            assert 0 < head.snapshot < head.seq
    # A sweep would expire its readings and its idempotency key, which are old by now.
    monkeypatch.setattr(registry, "SWEEP_SECONDS", 86_400)
    with in_process(copy) as http:
        for pair in json.loads(ANSWERS.read_text()):
            answer = http.request(**pair["request"]).raise_for_status().json()
            assert_holds(answer, pair["answer"], pair["request"]["url"])
    assert "Recovered" not in caplog.text, "a snapshot was unreadable, and the log stood in for it"
