"""Notices, from a reading to a real webhook or SMTP server."""

import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from nearwise_service.cli import app as command
from nearwise_service.monitors import journal, outages
from nearwise_service.notices import courier, news, outbox
from nearwise_service.notices.messages import compose
from nearwise_service.notices.receivers import Message, Receiver
from tests.notices.listeners import SECRET, Plant, mailbox, webhook
from tests.ops.workers import working
from tests.servers import in_process, wait_until


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.02)


@pytest.fixture
def hook():
    with webhook() as hook:
        yield hook


@pytest.fixture
def file(tmp_path):
    return tmp_path / "nearwise.db"


@contextmanager
def notifying(store, *receivers):
    addresses = " ".join(receiver.address for receiver in receivers)
    with in_process(store, notify=addresses, public_url="https://plant.example/near/") as http:
        yield http


def states(http):
    return http.get("/v1/receivers").json()["receivers"]


def test_an_alarm_reaches_a_webhook_and_a_mailbox_with_its_text_as_text(file, hook):
    tag = "<b>P&ID</b>\r\nBcc: x@example.com <@1> @everyone"
    with mailbox() as box, notifying(file, hook, box) as http:
        plant = Plant(http, tags=["flow", tag, "level", "speed"])
        first = plant.alarm()
        assert hook.titles(1) == ["boiler is in alarm"]
        wait_until(lambda: box.mail, "the mail", 60)
        plant.call("POST", "/labels", {"alarm": first["id"], "label": "fuite d'é"})
        second = plant.alarm()
        hook.titles(2)
        wait_until(lambda: [state["messages"] for state in states(http)] == [2, 2], seconds=60)
    text, link = hook.heard[1]["message"].splitlines()
    assert "Likely fault: fuite d'é. Leading tags: <b>P&ID</b>  Bcc: x@example.com <@" in text
    assert "<@1>" not in text
    assert "@everyone" not in text
    assert link == f"https://plant.example/near/#/monitors/boiler?alarm={second['id']}"
    mail = box.mail[1]
    assert (mail["Subject"], mail["To"], mail["Bcc"]) == (
        hook.heard[1]["title"],
        "shift@example.com",
        None,
    )
    assert mail.get_body(["plain"]).get_content().splitlines() == [text, link]
    html = mail.get_body(["html"])
    assert html is None or "<b>" not in html.get_content()


def test_history_shelving_and_rescoring_send_nothing(file, hook):
    with notifying(file, hook) as http:
        old, shelved, backlog = (
            Plant(http, "old", 86_400),
            Plant(http, "shelved"),
            Plant(http, "backlog", 2_000),
        )
        old.alarm()
        old.run(10, fault=1)
        shelved.call("POST", "/shelve", {"until": time.time() + 600, "reason": "repair"})
        shelved.alarm()
        backlog.alarm()
        [still_open] = backlog.run(10, fault=1)["alarms"]
        live = Plant(http, "live")
        live.alarm()
        hook.titles(1)
        live.call("POST", "/rescore", {})
        wait_until(lambda: not live.call("GET", "")["rescoring"], "the rescore", 60)
        backlog.run(1_900, fault=1)
        assert hook.titles(2) == ["live is in alarm", "backlog is in alarm"]
        assert hook.heard[1]["message"].endswith(f"alarm={still_open['id']}")


def test_an_alarm_that_a_rescore_leaves_open_is_told_by_the_next_reading(file, hook):
    with notifying(file, hook) as http:
        plant = Plant(http)
        start = plant.time - 300
        plant.call("PATCH", "", {"open_after": 100})
        plant.run(20, fault=1)
        plant.call("PATCH", "", {"open_after": 3})
        plant.call("POST", "/rescore", {"start": start})
        wait_until(lambda: not plant.call("GET", "")["rescoring"], "the rescore", 60)
        Plant(http, "other").alarm()
        assert hook.titles(1) == ["other is in alarm"]
        for _ in range(2):
            plant.run(1, fault=1)
        assert hook.titles(2)[1:] == ["boiler is in alarm"]
        assert 'nearwise_monitor_notices{monitor="boiler"} 1.0' in http.get("/metrics").text


def test_a_source_that_is_always_late_is_live(file, hook, monkeypatch):
    monkeypatch.setattr(journal, "STEADY_SECONDS", 1000)
    with notifying(file, hook) as http:
        plant = Plant(http, ago=3600)
        plant.alarm()
        Plant(http, "prompt").alarm()
        assert hook.titles(1) == ["prompt is in alarm"]
        plant.time += 2001
        later = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + 2001})
        monkeypatch.setattr("nearwise_service.runtime.commit.time", later)
        last = plant.alarm()
        assert hook.titles(2)[1:] == ["boiler is in alarm"]
        assert hook.heard[1]["message"].endswith(f"alarm={last['id']}")


@pytest.mark.parametrize(
    ("hours", "delays", "told"),
    [
        pytest.param(1, [0], True, id="hourly"),
        pytest.param(1, [400, 1500, 1000], True, id="after uneven delays"),
        pytest.param(1, [36_000], True, id="always late"),
        pytest.param(24, [0], False, id="daily"),
    ],
)
def test_an_alarm_that_is_over_within_a_batch_is_told(file, hook, monkeypatch, hours, delays, told):
    real = time.time
    clock = SimpleNamespace(ahead=0)
    monkeypatch.setattr(time, "time", lambda: real() + clock.ahead)
    with notifying(file, hook) as http:
        plant = Plant(http, ago=delays[0])
        for batch in range(1, 10):
            clock.ahead = 3600 * hours * batch + delays[batch % len(delays)] - delays[0]
            plant.run(10, fault=batch == 9)
            plant.run(40)
            plant.time += 3600 * hours - 60
            plant.run(10)
        Plant(http, "last").alarm()
        wait_until(lambda: "last is in alarm" in str(hook.heard), "the last alarm", 90)
    assert ("boiler is in alarm" in str(hook.heard)) == told


@pytest.mark.parametrize(("speed", "usual"), [(1, 7200), (0, 0), (2, 0), (60, 0)])
def test_only_a_source_that_keeps_pace_with_the_clock_has_a_usual_lag(speed, usual):
    lag = None
    for now in range(0, 3600, 30):
        lag = journal.followed_lag(lag, 7200 + now - speed * now, now, pace=1)
    assert lag["usual"] == usual


def test_readings_that_begin_and_stop_while_a_receiver_fails_are_told_of(file, hook, monkeypatch):
    hook.status = 503
    with notifying(file, hook) as http:
        Plant(http, ago=100).alarm()
        wait_until(lambda: states(http)[0]["failures"], "a failure", 60)
        monkeypatch.setattr(news, "FLOWING", (30, 0))
        hook.status = 200
        assert hook.titles(1) == ["boiler is in alarm, and 1 more"]
    assert "The readings of boiler have stopped" in hook.heard[0]["message"]


def test_a_live_monitor_that_falls_silent_is_told_once(file, hook, monkeypatch):
    with notifying(file, hook) as http:
        Plant(http, "uploaded", 86_400)
        plant = Plant(http, ago=100)
        plant.alarm()
        hook.titles(1)
        monkeypatch.setattr(news, "FLOWING", (30, 0))
        hook.titles(2)
        plant.run(int(time.time()) - plant.time)
        assert hook.titles(3)[1:] == [
            f"The readings of boiler have {word}" for word in ("stopped", "resumed")
        ]


def test_live_readings_that_lose_tags_are_told_of(file, hook, monkeypatch):
    monkeypatch.setattr(outages, "LASTS", (0, 10))
    monkeypatch.setattr(outages, "MENDS", (0, 30))
    with notifying(file, hook) as http:
        uploaded, shelved = Plant(http, "uploaded", 86_400), Plant(http, "shelved")
        shelved.call("POST", "/shelve", {"until": time.time() + 600, "reason": "repair"})
        for silent in (uploaded, shelved):
            silent.run(20, held=dict.fromkeys(range(3)))
        plant = Plant(http)
        for count, held in enumerate([{3: 10}, {0: None, 1: None, 3: 10}, {3: 10}, {}], 1):
            plant.run(45, held=held)
            hook.titles(count)
    assert [each["message"].splitlines()[0] for each in hook.heard] == [
        "boiler has lost tags. A fault that shows only in them will not be told. "
        "Missing or frozen: speed.",
        "boiler is not being watched. Its readings come, but cannot be judged, so no fault will be "
        "told. Missing or frozen: flow, pressure, speed.",
        "boiler is being watched again. Missing or frozen: speed.",
        "boiler has all its tags again. Missing or frozen: none.",
    ]


def test_a_steady_set_point_and_a_tag_that_has_tripped_are_not_lost(file, hook, monkeypatch):
    monkeypatch.setattr(outages, "LASTS", (0, 10))
    with notifying(file, hook) as http:
        http.put("/v1/monitors/boiler", json={"inputs": ["speed"]}).raise_for_status()
        plant = Plant(http)
        plant.run(60, held={0: 0, 3: 10})
        assert plant.run(1, held={0: 0, 3: 10})["verdicts"][0]["frozen"] == ["flow", "speed"]
        assert hook.titles(1) == ["boiler is in alarm"]
        plant.run(20, held={0: 0, 2: None, 3: 10})
        hook.titles(2)
    assert "Missing or frozen: level." in hook.heard[1]["message"]


def test_what_a_failing_receiver_missed_is_summed_up_after_a_kill_and_a_rename(location, hook):
    hook.status = 503
    with working(location, NEARWISE_NOTIFY=hook.address) as worker:
        plant = Plant(worker.http)
        for _ in range(3):
            last = plant.alarm()
        tries = wait_until(lambda: states(worker.http)[0]["failures"], "a failure", 60)
        wait_until(lambda: states(worker.http)[0]["failures"] > tries, "another", 60)
        shown = "".join(worker.http.get(path).text for path in ("/v1/receivers", "/metrics"))
        plant.call("POST", "/rename", {"name": "kettle"})
        worker.kill()
        hook.status = 200
        worker.start()
        assert hook.titles(1) == ["kettle is in alarm, and 2 more"]
        wait_until(lambda: not states(worker.http)[0]["failures"], "the recovery", 60)
        assert "HTTP status 503" in shown
        assert 'nearwise_receiver_failures{receiver="1",service="JSON"} 0' not in shown
        for secret in (SECRET, str(hook.server_port)):
            assert secret not in worker.log() + worker.http.get("/v1/receivers").text
        assert SECRET not in shown
    assert "(3 times" in hook.heard[0]["message"]
    assert hook.heard[0]["message"].endswith(f"kettle?alarm={last['id']}")


def test_a_receiver_that_hangs_holds_up_nothing_and_a_cut_send_is_repeated(file, hook, monkeypatch):
    monkeypatch.setattr(outbox, "LEASE_SECONDS", 1)
    hook.open.clear()
    with webhook() as other:
        with notifying(file, hook, other) as http:
            plant = Plant(http)
            plant.alarm()
            wait_until(lambda: hook.tries, "a try", 60)
            other.titles(1)
            plant.alarm()
            other.titles(2)
        hook.open.set()
        with notifying(file, hook, other):
            assert hook.titles(1) == ["boiler is in alarm, and 1 more"]


def test_of_several_workers_one_sends(database, hook):
    url = database.new_schema()
    with ExitStack() as stack:
        workers = [stack.enter_context(notifying(url, hook)) for _ in range(3)]
        for number, http in enumerate(workers, 1):
            Plant(http, f"pump{number}").alarm()
            wait_until(lambda n=number: states(workers[0])[0]["messages"] >= n, "a message", 60)
    assert hook.titles(3) == [f"pump{number} is in alarm" for number in (1, 2, 3)]


def test_five_messages_go_at_once_and_then_one_a_minute():
    delivery, times = outbox.Sending(since=0), []
    for now in [*range(1000, 1200), *range(5000, 5010)]:
        if delivery.is_due(now):
            delivery = delivery.sent(now, [])
            times.append(now)
    assert times == [*range(1000, 1005), 1060, 1120, 1180, *range(5000, 5005)]


def test_a_flood_is_one_short_message_with_the_worst_first():
    items = [news.Item("a", "resumed", "a has resumed", "", "a")]
    items += [
        news.Item(f"p{n}", "alarm", f"p{n} is in alarm", "", f"p{n}", {"severity": n})
        for n in range(500)
    ]
    title, body, tone = compose(items, "http://x", 10_000)
    assert (title, tone) == ("p499 is in alarm, and 500 more", "failure")
    assert (body.count("is in alarm"), "And 491 more." in body) == (10, True)
    title, body, _ = compose(items, "http://x", 160)
    assert len(title + body) <= 160
    assert (body.count("is in alarm"), "And 499 more." in body) == (2, True)


def test_a_receiver_of_short_messages_is_sent_none_that_it_would_refuse(hook, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 160)
    body = " ".join(["word"] * 50)
    assert Receiver(1, hook.address).send(Message("title", body, "info")) is None
    parts = [each["message"] for each in hook.heard]
    assert (max(map(len, parts)) <= 160, " ".join(parts).split()) == (True, body.split())


def test_the_command_tries_each_address_and_shows_none(hook):
    with webhook() as broken, mailbox() as box:
        broken.status = 401
        addresses = " ".join(each.address for each in (hook, broken, box))
        result = CliRunner().invoke(command, ["test-notify"], env={"NEARWISE_NOTIFY": addresses})
    assert result.exit_code == 1
    assert result.output.splitlines() == [
        "Receiver 1 (JSON): Sent.",
        "Receiver 2 (JSON): It answered with HTTP status 401.",
        "Receiver 3 (E-Mail): Sent.",
    ]
    assert hook.titles(1) == [box.mail[0]["Subject"]] == ["A test from nearwise"]


@pytest.mark.parametrize("bad", [SECRET, f"slack://{SECRET}"])
def test_a_bad_address_stops_the_start_and_is_not_quoted(hook, bad):
    with working(None, wait=False, NEARWISE_NOTIFY=f"{hook.address} {bad}") as worker:
        assert worker.process.wait(240) == 1
        assert worker.log().startswith("Error: NEARWISE_NOTIFY: address 2 is not")
        assert SECRET not in worker.log()
