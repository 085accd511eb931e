"""The page's examples, the demo, the command line, and the one notice of a common cause."""

import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from nearwise_service.cli import app as command
from nearwise_service.client import Client
from nearwise_service.demo import pumps
from nearwise_service.notices import courier, fleets
from tests.fleets.conftest import FleetClient
from tests.monitor.client import TAGS
from tests.monitor.rig import biased, normal
from tests.notices.listeners import webhook
from tests.pages import blocks, run_shell
from tests.servers import in_process, wait_until


@pytest.fixture
def inverters(tmp_path, monkeypatch):
    """Ten days of three inverters, of which the last loses power on the last day."""
    times = pd.date_range("2026-05-01", periods=240, freq="h")
    rng = np.random.default_rng(0)
    weather = {
        "time": times,
        "irradiation": rng.uniform(0, 1, 240),
        "ambient": rng.normal(20, 3, 240),
    }
    units = [pd.DataFrame(weather | {"inverter": f"inv {number}"}) for number in range(3)]
    table = pd.concat(units, ignore_index=True)
    table["power"] = 100 * table.irradiation + rng.normal(size=len(table))
    table.loc[700:, "power"] -= 30
    table.sort_values("time").to_csv(tmp_path / "inverters.csv", index=False, float_format="%.3f")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def seeded(monkeypatch):
    """The pumps' noise follows the clock. Give it the same cycles whenever the test runs."""
    shift = (int(time.time()) // pumps.CYCLE - 1_000_000) * pumps.CYCLE
    simulate = pumps.simulate
    monkeypatch.setattr(
        pumps, "simulate", lambda pump, second, faulty: simulate(pump, second - shift, faulty)
    )


def test_the_examples_and_the_demo(inverters, seeded, monkeypatch, capsys):
    with in_process("nearwise.db", demo=True) as http:
        monkeypatch.setenv("NEARWISE_URL", str(http.base_url))
        exec("".join(blocks("docs/fleets.md", "python")), {})
        assert capsys.readouterr().out.splitlines()[-3].startswith("inv 2 alarm")
        with Client() as client:

            def named_elsewhere():
                return [each["monitor"][-2:] for each in client.alarms() if each["learned_on"]]

            assert set(wait_until(named_elsewhere, "the shared fault")) == {"p5"}
            fleet = client.fleet(pumps.NAME)
            weak = fleet.peers()[0]
            assert (weak["asset"], weak["tags"][0]["tag"]) == ("p4", "flow")
            assert {cause["tags"][0]["tag"] for cause in fleet.causes()} == {"suction"}
            assert [each["name"] for each in client.fleets()] == [pumps.NAME, "solar"]
        run_shell("docs/fleets.md", http)


def test_the_command_names_an_asset_that_is_refused_and_sends_the_others(tmp_path):
    file = tmp_path / "units.csv"
    file.write_text("time,unit,flow\n2199-01-01 00:00,A 1,1.5\n2026-01-01 00:00,B 2,2.5\n")
    with in_process(tmp_path / "nearwise.db") as http, Client(str(http.base_url)) as client:
        options = ["--fleet", "f", "--asset", "unit", "--url", client.url]
        result = CliRunner().invoke(command, ["send", str(file), *options])
        assert "'A 1' were not all taken. Those of the other 1 are stored" in str(result.exception)
        fleet = client.fleet("f")
        assert [each["values"] for each in fleet.member("B 2").readings()] == [{"flow": 2.5}]
        assert not fleet.member("C 3").exists()


def end_the_quiet(monkeypatch):
    """From the courier's next look on, since one that is under way may have missed some alarms."""
    summaries = courier.summaries

    def look_afresh(*arguments):
        monkeypatch.setattr(fleets, "QUIET_SECONDS", 0)
        monkeypatch.setattr(courier, "summaries", summaries)
        return summaries(*arguments)

    monkeypatch.setattr(courier, "summaries", look_afresh)


def test_a_common_cause_is_announced_once(tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(fleets, "QUIET_SECONDS", 600)
    with webhook() as hook, in_process(tmp_path / "nearwise.db", notify=hook.address) as http:
        fleet, start = FleetClient(http, "pumps"), int(time.time()) - 350

        def send(assets, rows, first):
            readings = [
                {
                    "asset": asset,
                    "time": start + second,
                    "values": dict(zip(TAGS, row, strict=True)),
                }
                for asset in assets
                for second, row in enumerate(rows.tolist(), first)
            ]
            fleet("POST", "/readings", readings)

        send("abcdef", normal(300), 0)
        fleet("PUT", "/baseline", {"ranges": [{"start": start, "end": start + 299}]})
        for asset in "abcd":  # One by one, with time for a message in between.
            send(asset, biased(20, 1), 305)
            time.sleep(0.1)
        end_the_quiet(monkeypatch)
        wait_until(lambda: hook.heard, "the cause")
        send("e", biased(30, 1), 300)  # It comes last, and yet began first.
        send("f", biased(20, 4), 305)
        hook.titles(2)
        send("e", biased(20, 1, by=60), 330)
        cause = "4 of the 6 units of pumps are in alarm at once"
        assert hook.titles(3) == [cause, "pumps.f is in alarm", "pumps.e has got worse"]

        fleet("DELETE", status=204)  # The next of this name has alarms with the same ids.
        send("abcdef", normal(300), 0)
        fleet("PUT", "/baseline", {"ranges": [{"start": start, "end": start + 299}]})
        monkeypatch.setattr(fleets, "QUIET_SECONDS", 600)
        send("abcd", biased(20, 1), 305)
        end_the_quiet(monkeypatch)
        assert hook.titles(4)[3] == cause


@pytest.mark.parametrize(
    ("faulty", "sending", "title", "turn"),
    [
        pytest.param(6, 6, "3 of the 6 units of pumps are in alarm at once", 2, id="common"),
        pytest.param(1, 6, "pumps.0 is in alarm", 4, id="alone"),
        pytest.param(1, 1, "pumps.0 is in alarm", 12, id="the others fall silent"),
    ],
)
def test_an_alarm_waits_for_units_that_send_in_turn(
    tmp_path, monkeypatch, faulty, sending, title, turn
):
    """Each unit sends once a minute, ten seconds after the one before."""
    start = int(time.time())
    clock = SimpleNamespace(now=start)
    monkeypatch.setattr(time, "time", lambda: clock.now)
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.01)
    with webhook() as hook, in_process(tmp_path / "nearwise.db", notify=hook.address) as http:
        fleet = FleetClient(http, "pumps")

        def send(unit, rows):
            times = [clock.now - 60 * back for back in reversed(range(len(rows)))]
            body = {"asset": str(unit), "columns": TAGS, "rows": rows.tolist(), "times": times}
            fleet("POST", "/readings", body)

        for unit in range(6):
            clock.now += 10
            send(unit, normal(300))
        fleet("PUT", "/baseline", {"ranges": [{"start": start - 86_400, "end": clock.now}]})
        for step in range(-18, turn + 1):  # The first unit's alarm opens at step 0.
            assert not hook.heard
            clock.now += 10
            unit = step % 6
            if step < 0 or unit < sending:
                send(unit, biased(1, 1, by=60) if unit < faulty and step >= -12 else normal(1))
            time.sleep(0.05 * (step >= 0))
        clock.now += 6
        assert hook.titles(1) == [title]
