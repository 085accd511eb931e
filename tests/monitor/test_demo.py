from nearwise_service.demo import plant
from tests.monitor.client import MonitorClient
from tests.servers import in_process, wait_until


def test_the_simulated_plant_has_a_known_fault_and_an_unknown_one(tmp_path):
    with in_process(tmp_path / "nearwise.db", demo=True) as http:
        monitor = MonitorClient(http, plant.NAME)
        wait_until(lambda: http.get(monitor.url).is_success, "the plant")
        _, leak, fouling, *_ = reversed(monitor.alarms())
        with monitor.events() as events:
            _, kind, verdict = next(events)
    assert (fouling["fault"], fouling["tags"][0]["tag"][:7]) == ("fouled cooler", "coolant")
    assert (leak["fault"], leak["tags"][0]["tag"]) == ("unknown", "tank_level")
    assert (kind, verdict["score"] > 0) == ("verdict", True)
