import pytest

from tests.monitor.client import MonitorClient
from tests.monitor.rig import biased, normal
from tests.servers import in_process
from tests.service.conftest import empty_store


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def store(request, tmp_path_factory):
    return empty_store(request, tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def http(store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearwise_service.runtime.registry.SWEEP_SECONDS", 0.2)
        with in_process(store) as client:
            yield client


@pytest.fixture
def monitor(http):
    """A name that is not in use."""
    return MonitorClient(http)


@pytest.fixture
def watching(monitor):
    """A monitor whose baseline is its rows 0 to 299."""
    monitor.send(normal(300))
    monitor.set_baseline(0, 299)
    return monitor


@pytest.fixture
def alarmed(watching):
    """One whose first alarm is open, after a bias in tag b from row 300 to 339."""
    watching.send(biased(40, 1))
    return watching
