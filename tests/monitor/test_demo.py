import time
from datetime import datetime

import pytest

from nearwise_service.demo import plant, tank
from tests.monitor.client import MonitorClient
from tests.servers import in_process, wait_until


@pytest.fixture
def seeded(monkeypatch):
    """The tank's readings follow the clock. Give it the same cycles whenever the test runs."""
    shift = int(time.time()) // plant.CYCLE * plant.CYCLE - 1_798_784_100
    simulate = tank.simulate
    monkeypatch.setattr(tank, "simulate", lambda step, *faults: simulate(step - shift, *faults))


def test_the_simulated_plant_has_a_known_fault_and_an_unknown_one(tmp_path, seeded):
    with in_process(tmp_path / "nearwise.db", demo=True) as http:
        monitor = MonitorClient(http, plant.NAME)
        wait_until(lambda: http.get(monitor.url).is_success, "the plant")
        taught = datetime.fromisoformat(monitor("GET", "/labels")["labels"][0]["end"]).timestamp()
        (leak,), (fouling,) = (
            monitor.alarms(start=taught + later, end=taught + later)
            for later in (plant.LEAK.stop - plant.FOULING.stop, plant.CYCLE)
        )
        wait_until(lambda: monitor("GET", "/sensors/viscosity")["estimate"], "an estimate")
        wait_until(lambda: monitor("GET", "/sensors/viscosity")["better"], "the sensor")
        with monitor.events() as events:
            verdict = next(data for _, kind, data in events if kind == "verdict")
    assert (fouling["fault"], fouling["tags"][0]["tag"][:7]) == ("fouled cooler", "coolant")
    assert (leak["fault"], leak["tags"][0]["tag"]) == ("unknown", "tank_level")
    assert verdict["score"] > 0
