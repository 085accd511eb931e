import pytest

from nearwise_service.fleets import sharing
from tests.monitor.client import TAGS, MonitorClient, at, span
from tests.monitor.rig import normal
from tests.servers import in_process
from tests.service.conftest import ModelClient, empty_store


class FleetClient(ModelClient):
    """Each call checks the status of its answer. A refusal gives its `detail`."""

    def __init__(self, http, name=None):
        super().__init__(http, name)
        self.url = f"/v1/fleets/{self.name}"

    def send(self, asset, rows, first=0, **options):
        times = [at(first + row) for row in range(len(rows))]
        body = {"asset": asset, "columns": TAGS, "rows": rows.tolist(), "times": times}
        return self("POST", "/readings", body, **options)

    def upload(self, text, status=200, **query):
        csv = {"content": text, "headers": {"Content-Type": "text/csv"}}
        return self("POST", "/readings", None, status, params=query, **csv)

    def member(self, asset):
        return MonitorClient(self.http, f"{self.name}.{asset}")

    def alarms(self, **query):
        reply = self.http.get("/v1/alarms", params={"fleet": self.name} | query)
        return reply.raise_for_status().json()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def http(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharing, "POLL_SECONDS", 0.1)
        with in_process(empty_store(request, tmp_path_factory.mktemp("store"))) as client:
            yield client


@pytest.fixture
def fleet(http):
    """A name that is not in use."""
    return FleetClient(http)


@pytest.fixture
def pumps(fleet):
    """Four members at levels of their own, whose baselines are their rows 0 to 299."""
    fleet("PUT", "", {"false_alarm_rate": 0.001}, 201)
    for number in range(4):
        fleet.send(f"p{number}", normal(300, seed=10 + number) + 7 * number)
    assert fleet("PUT", "/baseline", {"ranges": [span(0, 299)]})["failed"] == []
    return fleet
