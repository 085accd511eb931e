"""The OPC UA bridge between asyncua's server and the service."""

import subprocess
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from asyncua import ua
from asyncua.common.structures104 import new_struct_field
from cryptography import x509

from tests.bridges.certificates import KEY_PASSWORD
from tests.bridges.plc import NAMESPACE, PASSWORD, USER, VALUES, Plc
from tests.pages import blocks

FLOW, LEVEL = ("--node", "ns=2;s=Pump.Flow"), ("--node", "ns=2;s=Tank.Level")
SECURE = "Basic256Sha256_SignAndEncrypt"


@pytest.fixture(scope="module")
def _plc(identities):
    plc = Plc(identities.server, trusted=identities.bridge)
    yield plc
    plc.close()


@pytest.fixture
def plc(_plc):
    for name, value in VALUES.items():
        _plc.write(name, value)
    yield _plc
    _plc.stop()


@pytest.fixture
def opcua(bridge, plc):
    def start(*flags, **variables):
        return bridge("opcua", "--server", plc.url, "--period", 0.1, *flags, **variables)

    return start


@pytest.fixture
def certificates(identities):
    own, server = identities.bridge, identities.server
    return "--certificate", own.pem, "--private-key", own.key, "--server-certificate", server.der


def reaches(bridge, **expected):
    """Wait until the newest reading has exactly these values; others are missing."""

    def newest():
        row = ([{}, *bridge.values()])[-1]
        return {tag: value for tag, value in row.items() if value is not None}

    bridge.until(lambda: newest() == expected, expected)


def milliseconds(bridge):
    times = (datetime.fromisoformat(reading["time"]) for reading in bridge.readings())
    return [round(1000 * time.timestamp()) for time in times]


def test_rows_come_at_the_period_though_nothing_changes(opcua, plc, tmp_path):
    plc.start()
    (tmp_path / "nodes").write_text(f"# The tank\n\nlevel=nsu={NAMESPACE};s=Tank.Level\n")
    bridge = opcua("--node", "ns=2;s=Pump", "--nodes-file", "nodes")
    row = {"Flow": 12.5, "Running": 1, "Motor.Speed": 1450, "level": 3.25}
    assert bridge.values(10)[:10] == [row] * 10
    times = milliseconds(bridge)
    assert {time % 100 for time in times} == {0}
    assert min(later - earlier for earlier, later in pairwise(times)) == 100
    plc.write("Pump.Motor.Speed", 1500)
    reaches(bridge, **row | {"Motor.Speed": 1500})
    assert "WARNING" not in bridge.stop()


def test_bad_quality_is_missing(opcua, plc):
    plc.start()
    bridge = opcua(*FLOW, *LEVEL, "--node", "ns=2;s=Tank.Recipe")
    for value, quality in [
        (99.0, "BadSensorFailure"),
        (99.0, "UncertainLastUsableValue"),
        (float("nan"), "Good"),
    ]:
        plc.write("Pump.Flow", 13.0, "GoodLocalOverride")
        reaches(bridge, Flow=13, Level=3.25)
        plc.write("Pump.Flow", value, quality)
        reaches(bridge, Level=3.25)
    assert {row.get("Flow") for row in bridge.values()} <= {12.5, 13, None}
    bridge.says("'Flow' is missing: its quality is BadSensorFailure.")
    bridge.says("'Recipe' is missing: its value is of type str")


# The server forgets to await a callback when it deletes a node that was once watched.
@pytest.mark.filterwarnings("ignore:coroutine 'MonitoredItemService")
def test_it_waits_for_the_server_and_makes_no_rows_up(opcua, plc):
    plc.add("Tank.Spare", 1.0)
    bridge = opcua(*FLOW, "--node", "ns=2;s=Tank.Spare").says("nothing listens there")
    plc.start()
    reaches(bridge, Flow=12.5, Spare=1)
    plc.stop()
    gone = 1000 * datetime.now(UTC).timestamp()
    bridge.says("nothing listens there", times=2)
    plc.write("Pump.Flow", 7.0)
    plc.remove("Tank.Spare")
    back = 1000 * datetime.now(UTC).timestamp()
    plc.start()
    reaches(bridge, Flow=7)  # A node that has gone does not stop the others.
    assert not [time for time in milliseconds(bridge) if gone < time < back]
    assert "it has no node ns=2;s=Tank.Spare" in bridge.stop()


def test_a_deleted_subscription_is_noticed_before_the_next_row(opcua, plc):
    plc.start()
    bridge = opcua(*FLOW)
    reaches(bridge, Flow=12.5)
    plc.delete_subscriptions()
    plc.write("Pump.Flow", 7.0)
    changed = 1000 * datetime.now(UTC).timestamp()
    bridge.says("the subscription ended (BadSubscriptionIdInvalid)")
    reaches(bridge, Flow=7)
    rows = zip(milliseconds(bridge), bridge.values(), strict=False)
    assert {row["Flow"] for time, row in rows if time > changed} == {7}


@pytest.mark.filterwarnings("ignore:coroutine 'MonitoredItemService")
def test_a_structures_members_are_tags(opcua, plc):
    plc.add_structure("Line.Drive", Amps=7.5)  # Its members are nodes too.
    plc.add("Line.Drive.Amps", 7.5)
    plc.add("Line.Drive.Amps.Peak", 9.0)
    plc.add_structure("Line.Loop", Setpoint=50.0, Gain=2.0, Spare=0.0)
    plc.start()
    bridge = opcua("--node", "ns=2;s=Line", "--exclude", "*.Spare")
    drive = {"Drive.Amps": 7.5, "Drive.Amps.Peak": 9}
    assert bridge.values(1)[0] == drive | {"Loop.Setpoint": 50, "Loop.Gain": 2}
    plc.stop()
    plc.add_structure("Line.Loop", Gain=3.0, Setpoint=60.0)
    plc.start()
    reaches(bridge, **drive, **{"Loop.Setpoint": 60, "Loop.Gain": 3})


@pytest.mark.filterwarnings("ignore:coroutine 'MonitoredItemService")
def test_a_structure_that_changes_spoils_no_value(opcua, plc):
    plc.add_structure("Mill.Loop", A=1.0, B=2.0, C=3.0)
    plc.start()
    bridge = opcua("--node", "ns=2;s=Mill", *FLOW)
    first = {"Loop.A": 1, "Loop.B": 2, "Loop.C": 3}
    reaches(bridge, **first, Flow=12.5)
    for flow, numbers in enumerate([(1, 3), (1, 9, 2, 3)]):  # Its definition lags behind.
        plc.write_structure("Mill.Loop", *numbers)
        plc.write("Pump.Flow", float(flow))
        reaches(bridge, Flow=flow)
    bridge.says("'Loop' is missing: its value does not fit its structure's definition.")
    for members in [{"A": 1, "C": 3}, {"C": 3, "A": 1}, {"C": 3, "B": 2, "A": 1}]:
        plc.redefine("Mill.Loop", **members)
        flow += 1
        plc.write("Pump.Flow", float(flow))
        reaches(bridge, **{f"Loop.{name}": value for name, value in members.items()}, Flow=flow)
    plc.add_structure("Mill.Loop", B=2.0)  # A new type, and a new node.
    reaches(bridge, **{"Loop.B": 2}, Flow=flow)
    for tag, value in first.items():
        assert {row.get(tag) for row in bridge.values()} == {value, None}


@pytest.mark.filterwarnings("ignore:coroutine 'MonitoredItemService")
def test_no_tag_freezes_when_its_changes_go_unreported(opcua, plc):
    plc.add("Kiln.Limits", ua.Range(0.0, 9.0))
    plc.add("Kiln.Spare", 1.0)
    plc.start()
    bridge = opcua("--node", "ns=2;s=Kiln", *FLOW)
    reaches(bridge, **{"Limits.Low": 0, "Limits.High": 9}, Spare=1, Flow=12.5)
    # asyncua decodes the standard's structures itself, and drops the notification with this one.
    cut_short = ua.ExtensionObject(ua.typeid_by_extension_objects[ua.Range], bytes(8))
    plc.write("Kiln.Limits", cut_short)
    plc.write("Pump.Flow", 7.0)
    plc.remove("Kiln.Spare")  # Nor does its server tell of this.
    reaches(bridge, Flow=7)
    bridge.says("'Limits' is missing: its quality is BadDecodingError.")
    bridge.says("'Spare' is missing: its quality is BadNodeIdUnknown.")


def test_structures_are_decoded_as_asyncua_encodes_them(opcua, plc):
    number, text = ua.VariantType.Double, ua.VariantType.String
    motor_type, motor = plc.define(
        "Motor", [new_struct_field("Name", text), new_struct_field("Amps", ua.VariantType.Float)]
    )
    choice_type, choice = plc.define(
        "Choice", [new_struct_field("Word", text), new_struct_field("Count", number)], True
    )
    _, press = plc.define(
        "Press",
        [
            new_struct_field("Absent", number, optional=True),
            new_struct_field("Motors", motor_type, array=True),
            new_struct_field("Set point", number, optional=True),
            new_struct_field("Choice", choice_type),
            new_struct_field("Span", ua.NodeId(ua.ObjectIds.Range)),
            new_struct_field("State", ua.NodeId(ua.ObjectIds.ServerState)),
            new_struct_field("Any", ua.VariantType.Variant),
        ],
    )
    chosen = choice()
    chosen.Count = 4.0
    value = press(
        Motors=[motor("left", 1.5), motor("right", 2.5)],
        Set_point=3.0,
        Choice=chosen,
        Span=ua.Range(5.0, 6.0),
        State=ua.ServerState.Unknown,
        Any=ua.Variant(motor("spare", 8.0)),
    )
    plc.add("Shop.P", value)
    plc.add("Shop.Zones", [9.0, 10.0])
    plc.add("Shop.Wave", [0.0] * 129)
    plc.start()
    bridge = opcua("--node", "ns=2;s=Shop")
    expected = {"P.Motors[0].Amps": 1.5, "P.Motors[1].Amps": 2.5, "P.Set_point": 3}
    expected |= {"P.Choice.Value": 4, "P.Span.Low": 5, "P.Span.High": 6, "P.State": 7}
    assert bridge.values(1)[0] == expected | {"P.Any.Amps": 8, "Zones[0]": 9, "Zones[1]": 10}
    bridge.says("'Wave' is missing: it is an array of more than 128 values.")


def test_a_wide_folder_with_an_unreadable_variable(opcua, refusal, plc):
    row = {f"T{number}": float(number) for number in range(25)}
    for name, value in [*row.items(), ("Secret", 1.0), ("Diag.Cycle", 2.0), ("Old[1]", 3.0)]:
        plc.add(f"Wide.{name}", value)
    plc.start()
    with plc.limited(per_call=4, unreadable={"Wide.Secret"}):
        bridge = opcua("--node", "ns=2;s=Wide", "--exclude", "Diag", "--exclude", "Old[1]")
        reaches(bridge, **row)
        assert "will not report ns=2;s=Wide.Secret (BadNotReadable)" in bridge.stop()
        bridge.flags += ["--exclude", "ns=2;s=Wide.Secret"]
        assert "WARNING" not in bridge.start().says("Tags: 25.").stop()
        flags = "--server", plc.url, "--node", "ns=2;s=Wide.Secret"
        assert "none of the variables" in refusal("opcua", *flags)


def test_rows_outlast_the_service_and_a_kill(opcua, plc, service):
    plc.start()
    with service.frozen():
        bridge = opcua(*FLOW, "--max-pending", 5).says("A row is lost: --max-pending")
        bridge.kill()
    plc.write("Pump.Flow", 7.0)
    reaches(bridge.start(), Flow=7)
    assert [row["Flow"] for row in bridge.values()[:6]] == [12.5] * 5 + [7]


@pytest.mark.parametrize(
    ("offer", "flags"),
    [
        (SECURE, []),
        ("Aes128Sha256RsaOaep_Sign", ["--security", "sign", "--policy", "Aes128Sha256RsaOaep"]),
        ("Aes256Sha256RsaPss_SignAndEncrypt", ["--policy", "Aes256Sha256RsaPss"]),
    ],
)
def test_signed_and_encrypted_connections(opcua, plc, certificates, identities, offer, flags):
    plc.start(offer)
    login = "--username", USER, "--private-key", identities.bridge.locked_key
    secrets = {"NEARWISE_OPCUA_PASSWORD": PASSWORD, "NEARWISE_PRIVATE_KEY_PASSWORD": KEY_PASSWORD}
    bridge = opcua(*FLOW, *certificates, *login, *flags, **secrets)
    reaches(bridge, Flow=12.5)
    assert "WARNING" not in bridge.stop()


def test_a_refusal_at_the_start_ends_it_with_the_remedy(
    opcua, refusal, plc, certificates, identities
):
    def error(*flags):
        return refusal("opcua", "--server", plc.url, *FLOW, *certificates, *flags)

    plc.start(SECURE)
    stranger = identities.stranger
    assert "Give --security encrypt --policy Basic256Sha256." in error("--security", "sign")
    assert "not the one in --server-certificate" in error("--server-certificate", stranger.pem)
    assert "Have the server trust" in error(
        "--certificate", stranger.der, "--private-key", stranger.key
    )
    wrong = opcua(*FLOW, *certificates, "--username", USER, "--password", "wrong-s3cret")
    assert "Check --username" in wrong.error()
    assert "it has no node ns=2;s=Nope" in error("--node", "ns=2;s=Nope")
    assert "two of its nodes are named 'Flow'" in error("--node", "ns=2;s=Tank.Flow")


def test_the_manuals_certificate_is_an_applications(opcua, plc, identities, tmp_path, monkeypatch):
    (command,) = [block for block in blocks("docs/bridges.md", "sh") if "openssl" in block]
    subprocess.run(["sh", "-c", command], cwd=tmp_path, check=True, capture_output=True)
    certificate = x509.load_pem_x509_certificate((tmp_path / "bridge.pem").read_bytes())
    assert not certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    monkeypatch.setattr(plc, "trusted", certificate)
    plc.start(SECURE)
    own = "--certificate", "bridge.pem", "--private-key", "bridge.key"
    reaches(opcua(*FLOW, *own, "--server-certificate", identities.server.der), Flow=12.5)
