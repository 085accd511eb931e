"""A write whose answer is lost is sent again, and counts once."""

import httpx
import pytest

from nearwise_service.client import Client, ServiceError, transport
from tests.client.test_models import blobs
from tests.client.test_monitors import TIMES, history
from tests.servers import free_port


@pytest.fixture
def lose(monkeypatch):
    """Give, for each coming write, whether its answer is lost once the service has made it."""
    handle, losses = httpx.HTTPTransport.handle_request, []

    def lossy(self, request):
        reply = handle(self, request)
        if request.method != "GET" and reply.is_success and losses and losses.pop(0):
            reply.close()
            raise httpx.ReadError("reset")
        return reply

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lossy)
    return losses.extend


def test_each_write_to_a_model_counts_once(model, lose):
    lose([True, True, False] * 9)
    model.create(memory=16)
    model.learn_many(*blobs(600))
    (id,) = model.learn_one({"heat": 1}, "cold")["ids"]
    assert model.state()["seen"] == 601
    model.remove(id)
    assert model.rename(f"{model.name}-2")["name"] == model.name
    model.delete()
    assert not model.exists()


def test_each_write_to_a_monitor_counts_once(monitor, lose):
    lose([True, False] * 20)
    monitor.observe_many(history())
    monitor.set_baseline((TIMES[0], TIMES[499]))
    label = monitor.label((TIMES[1000], TIMES[1019]), "leak")
    assert monitor.labels() == [label]
    monitor.observe({"a": 0, "b": 0})
    assert monitor.state()["seen"] == 1201
    monitor.remove_label(label["id"])


def test_a_missing_model_is_not_renamed(client, model):
    model.create()
    with pytest.raises(ServiceError, match="no model"):
        client.model("absent").rename(model.name)


def test_a_named_call_goes_on_where_it_stopped(model, lose):
    lose([False] + [True] * 6)
    with pytest.raises(ServiceError, match="first 300 rows went through"):
        model.learn_many(*blobs(1200), idempotency_key="night shift")
    assert model.learn_many(*blobs(1200), idempotency_key="night shift")["accepted"] == 1200
    assert model.state()["seen"] == 1200


def test_a_refusal_and_a_wrong_address_are_not_tried_again(model, monkeypatch):
    monkeypatch.setattr(transport, "time", None)  # It would pause first.
    with pytest.raises(ServiceError, match="no model") as refusal:
        model.predict({"a": 1})
    assert (refusal.value.status, refusal.value.transient) == (404, False)
    with Client(f"127.0.0.1:{free_port()}") as client, pytest.raises(ServiceError, match="No ans"):
        client.models()
