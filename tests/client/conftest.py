import uuid

import pytest

from nearwise_service.client import Client, transport
from tests.servers import in_process


@pytest.fixture(scope="package")
def url(tmp_path_factory):
    """A service that takes 500 rows in a request, so that the client has to halve its batches."""
    with in_process(tmp_path_factory.mktemp("client") / "store.db", max_rows=500) as http:
        yield str(http.base_url)


@pytest.fixture
def client(url, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0.001)
    with Client(url) as client:
        yield client


@pytest.fixture
def model(client):
    return client.model(uuid.uuid4().hex)


@pytest.fixture
def monitor(client):
    return client.monitor(uuid.uuid4().hex)
