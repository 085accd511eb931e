"""The shipped nginx configuration, in front of workers that share PostgreSQL."""

import json
import re

import pytest

from nearwise_service.client import Client
from nearwise_service.settings import Limits
from tests.ops.ledger import Audit, Ledger
from tests.ops.nginx import NGINX, proxying
from tests.ops.relay import relaying
from tests.ops.workers import working
from tests.servers import wait_until

pytestmark = pytest.mark.skipif(NGINX is None, reason="nginx is not installed")

# Where a worker's answer may end, if the worker is killed.
NOTHING, HEAD, SOME_BODY = b"", b"\r\n\r\n", b'"accepted"'


@pytest.fixture
def workers(database):
    url = database.new_schema()
    with working(url) as one, working(url) as two:
        yield [one, two]


@pytest.fixture
def http(workers):
    with proxying(workers) as proxy:
        yield proxy.http


@pytest.fixture
def relayed():
    """A client of nginx, and the relay between nginx and its one worker."""

    def through_relay(text):
        return text.replace(f":{worker.port} ", f":{relay.port} ")

    with (
        working(None) as worker,
        relaying(worker.port) as relay,
        proxying([worker], through_relay) as proxy,
    ):
        yield proxy.http, relay


def loaded(worker):
    metrics = worker.http.get("/metrics").text
    return float(re.search(r"^nearwise_loaded_resources (.+)", metrics, re.MULTILINE)[1])


def impatient(text):
    return text.replace("proxy_read_timeout 60s", "proxy_read_timeout 3s")


def holder_first(workers):
    return sorted(workers, key=loaded, reverse=True)


def test_a_resource_stays_with_one_worker_and_moves_only_to_a_new_one(workers, http):
    def visit(http):
        for number in range(30):
            model, monitor = f"/v1/models/m{number}", f"/v1/monitors/m{number}"
            row = {"features": [1.0], "id": "a/b c"}
            http.post(f"{model}/observations?publish=true", json=row).raise_for_status()
            assert http.get(f"{model}/observations/a%2Fb%20c").json()["id"] == "a/b c"
            http.post(f"{monitor}/readings", json={"values": {"flow": 1.0}}).raise_for_status()
            http.get(model).raise_for_status()
            http.get(monitor).raise_for_status()

    visit(http)
    shares = list(map(loaded, workers))
    assert sum(shares) == 60
    assert min(shares) > 0
    with working(workers[0].store) as third, proxying([*workers, third]) as wider:
        visit(wider.http)
        assert loaded(third) > 0
    assert list(map(loaded, workers)) == shares


def test_events_arrive_one_by_one_whichever_worker_took_the_reading(workers, http):
    ledger = Ledger(http)
    with http.stream("GET", "/v1/monitors/plant/events") as stream:
        lines = stream.raise_for_status().iter_lines()
        for worker in workers:
            write = ledger.draft("monitors", 1)
            [verdict] = worker.http.post(write.path, json=write.body).json()["verdicts"]
            data = next(line for line in lines if line.startswith("data:"))
            assert json.loads(data.removeprefix("data:")) == verdict


def test_the_limit_on_bodies_is_the_services_own(http):
    url = "/v1/models/named.html/observations"
    body = b'{"features": [1]}'.ljust(Limits().max_body_bytes)
    assert http.post(url, content=body).json()["accepted"] == 1
    refusal = http.post(url, content=body + b" ")
    assert refusal.headers["Content-Type"] == "application/problem+json"
    assert refusal.status_code == refusal.json()["status"] == 413
    assert "client_max_body_size" in refusal.json()["detail"]


def test_the_dashboards_own_origin_is_recognised(http):
    own = str(http.base_url).rstrip("/")
    assert http.get("/v1/models", headers={"Origin": own}).status_code == 200
    assert http.get("/v1/models", headers={"Origin": "http://example.com"}).status_code == 403


def test_the_other_worker_takes_over_from_a_killed_one(workers, http):
    ledger = Ledger(http)
    victim, survivor = holder_first(workers)
    with ledger.writing(http, http) as advance:
        advance(20)
        victim.kill()
        advance(20)
    assert ledger.audit(http) == Audit()
    survivor.kill()
    refusal = http.get("/v1/models/plant")
    assert refusal.status_code == refusal.json()["status"] == 503
    assert refusal.headers["Retry-After"] == "1"


def test_a_lost_answer_becomes_a_503_unless_nginx_has_begun_to_pass_it_on(relayed):
    http, relay = relayed
    ledger = Ledger(http)
    unanswered, half_answered = ledger.draft("models"), ledger.draft("monitors")
    for write, ending in [(unanswered, NOTHING), (half_answered, HEAD)]:
        relay.cut_after(ending)
        ledger.deliver(http, write)
    assert ledger.refused == {unanswered.serials}
    assert ledger.cut_off == {half_answered.serials}
    assert ledger.audit(http) == Audit()


def test_the_client_sends_again_wherever_an_answer_breaks_off(relayed):
    http, relay = relayed
    with Client(str(http.base_url)) as client:
        for ending in (NOTHING, HEAD, SOME_BODY):
            relay.cut_after(ending)
            assert client.model("m").learn_one({"flow": 1.0}, "normal")["accepted"] == 1
            assert relay.ending is None
    assert http.get("/v1/models/m").json()["seen"] == 3


def test_a_post_that_timed_out_is_not_sent_again_behind_the_clients_back(workers):
    url, row = "/v1/models/m/observations", {"features": [1.0]}
    with proxying(workers) as patient, proxying(workers, impatient) as proxy:
        patient.http.post(url, json=row).raise_for_status()
        holder, other = holder_first(workers)
        with holder.frozen():
            assert proxy.http.post(url, json=row).status_code == 503
            assert other.call("GET", "models/m")["seen"] == 1


def test_a_delete_that_nginx_sent_twice_spares_the_successor(workers):
    url, row = "/v1/models/m/observations", {"features": [1.0]}
    with proxying(workers) as patient, proxying(workers, impatient) as proxy:
        patient.http.post(url, json=row).raise_for_status()
        holder, other = holder_first(workers)
        with holder.frozen():
            assert proxy.http.delete("/v1/models/m").status_code == 204
            other.http.post(url, json=row).raise_for_status()
        wait_until(lambda: 'method="DELETE"' in holder.http.get("/metrics").text, "the replay")
        assert other.call("GET", "models/m")["seen"] == 1


def test_a_worker_that_has_lost_its_store_leaves_the_rotation(database):
    def patient(text):
        return text.replace("fail_timeout=5s", "fail_timeout=600s")

    url = database.new_schema()
    with relaying(database.port) as relay:
        nowhere = relay.url(url)
    with (
        working(nowhere, wait=False) as lost,
        working(url) as sound,
        proxying([lost, sound], patient) as proxy,
    ):
        lost.wait_until_ready("/healthz")
        replies = [
            proxy.http.post(f"/v1/models/m{number}/observations", json={"features": [1.0]})
            for number in range(40)
        ]
    [refusal] = [reply for reply in replies if not reply.is_success]
    assert refusal.status_code == refusal.json()["status"] == 503
    assert refusal.headers["Retry-After"] == "1"


def test_a_snapshot_may_be_larger_than_other_bodies(http):
    refusal = http.put("/v1/models/m/snapshot", content=bytes(Limits().max_body_bytes + 1))
    assert "not a nearwise snapshot" in refusal.json()["detail"]
