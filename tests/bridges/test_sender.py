from types import SimpleNamespace

from nearwise_service.bridges.daemon import Totals
from nearwise_service.bridges.sender import Sender
from nearwise_service.bridges.spool import open_spool
from nearwise_service.bridges.values import BridgeRow
from tests.servers import wait_until

DRIFT = {"id": 1, "kind": "drift", "end": None, "fault": None, "notices": 1}
SUDDEN = DRIFT | {"id": 2, "kind": "sudden"}


def test_two_open_alarms_are_each_announced_only_when_they_change(tmp_path):
    counts = dict.fromkeys(["accepted", "repeated", "late", "merged", "conflicts"], 0)
    answer = counts | {"warnings": [], "verdicts": [{"time": "now"}], "alarms": []}
    monitor = SimpleNamespace(send=lambda _: dict(answer), alarm=lambda _: DRIFT | {"end": "then"})

    def announced(*alarms):
        answer["alarms"] = list(alarms)
        spool.add([BridgeRow(0, {"a": 1})])
        delivery = wait_until(sender.step)
        sender.confirm(delivery)
        return delivery.alarms

    with open_spool(tmp_path / "state", "mqtt pump", 9) as spool:
        sender = Sender(monitor, "url", spool, Totals())
        assert announced(DRIFT, SUDDEN) == [DRIFT, SUDDEN]
        assert announced(DRIFT, SUDDEN) == []
        worse = SUDDEN | {"notices": 2}
        assert announced(DRIFT, worse) == [worse]
        assert announced(worse) == [DRIFT | {"end": "then"}]  # The drift was accepted, say.
        assert announced(worse) == []
