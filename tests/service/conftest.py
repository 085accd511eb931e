import uuid

import pytest

from tests.servers import in_process
from tests.service.rows import observations


def empty_store(request, folder):
    if request.param == "sqlite":
        return str(folder / "nearwise.db")
    return request.getfixturevalue("database").new_schema()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """An empty store of each kind."""
    return empty_store(request, tmp_path)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def http(request, tmp_path_factory):
    with in_process(empty_store(request, tmp_path_factory.mktemp("store"))) as client:
        yield client


class ModelClient:
    """Calls on one model, each of which checks the status of its answer."""

    def __init__(self, http, name=None):
        self.http = http
        self.name = name or uuid.uuid4().hex
        self.url = f"/v1/models/{self.name}"

    def __call__(self, method, path="", body=None, status=200, **options):
        reply = self.http.request(method, self.url + path, json=body, **options)
        assert reply.status_code == status, reply.text
        if status >= 400:
            assert reply.headers["content-type"] == "application/problem+json"
            return reply.json()["detail"]
        return reply.json() if reply.content else None

    def snapshot(self):
        return self.http.get(f"{self.url}/snapshot").raise_for_status().content


@pytest.fixture
def model(http):
    """A name that is not in use."""
    return ModelClient(http)


@pytest.fixture
def trained(model):
    model("POST", "/observations?publish=true", observations(0, 300))
    return model


@pytest.fixture
def anyio_backend():
    return "asyncio"
