"""`nearwise bridge`: feed a monitor from an MQTT broker or an OPC UA server."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from nearwise_service.cli.options import DEFAULT_URL, Key, Url, repeatable

if TYPE_CHECKING:
    from nearwise_service.bridges.sender import Sender

app = typer.Typer(help="Feed a monitor from MQTT or OPC UA.", no_args_is_help=True)

DEFAULT_SERVER = "opc.tcp://127.0.0.1:4840"
MAX_PENDING = 100_000
HELD_PERIODS = 10

Protocol = Literal["5", "3.1.1"]
Mode = Literal["none", "sign", "encrypt"]
Policy = Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"]


def _file(meaning: str) -> Any:
    return typer.Option(exists=True, dir_okay=False, help=meaning)


def _seconds(meaning: str, least: float, most: float | None = 86_400) -> Any:
    def check(seconds: float | None) -> float | None:
        if seconds is not None and math.isnan(seconds):
            raise typer.BadParameter("give a number of seconds.")
        return seconds

    return typer.Option(min=least, max=most, metavar="SECONDS", callback=check, help=meaning)


def _secret(variable: str, meaning: str) -> Any:
    return typer.Option(envvar=f"NEARWISE_{variable}", help=meaning)


Monitor = Annotated[str, typer.Argument(metavar="MONITOR", help="The monitor's name.")]
Username = Annotated[str | None, typer.Option(help="The user to log in as.")]
PasswordFile = Annotated[Path | None, _file("A file that holds the password.")]
Certificate = Annotated[Path | None, _file("The bridge's own certificate.")]
PrivateKey = Annotated[Path | None, _file("That certificate's key.")]
KeyPassword = Annotated[str | None, _secret("PRIVATE_KEY_PASSWORD", "If the key is encrypted.")]
State = Annotated[
    Path | None,
    typer.Option(help="The state file; by default, nearwise-COMMAND-MONITOR.db in this folder."),
]
MaxPending = Annotated[int, typer.Option(min=1, help="Rows to keep while the service is away.")]


@app.command()
def mqtt(
    monitor: Monitor,
    broker: Annotated[
        str, typer.Option(help="mqtt://HOST:PORT, or mqtts:// for TLS.")
    ] = "mqtt://127.0.0.1:1883",
    rows: Annotated[
        list[str] | None, repeatable("FILTER", "Topics with JSON, or Influx line protocol.")
    ] = None,
    tags: Annotated[
        list[str] | None, repeatable("FILTER", "Topics that carry one tag each.")
    ] = None,
    strip: Annotated[str, typer.Option(help="A topic's start, to leave out of tags' names.")] = "",
    rename: Annotated[list[str] | None, repeatable("OLD=NEW", "Give a tag another name.")] = None,
    time: Annotated[
        str | None, typer.Option(help="The field with the time, if not time, timestamp or ts.")
    ] = None,
    period: Annotated[
        float | None, _seconds("Make rows this far apart, of each tag's newest value.", 0.001)
    ] = None,
    hold: Annotated[
        float | None, _seconds("How long a value lasts; by default, 10 periods.", 0, None)
    ] = None,
    wait: Annotated[float, _seconds("How long a row waits for more values.", 0.01)] = 0.5,
    output: Annotated[
        str | None, typer.Option(help="The topic to publish below; by default, nearwise/MONITOR.")
    ] = None,
    username: Username = None,
    password: Annotated[str | None, _secret("MQTT_PASSWORD", "The user's password.")] = None,
    password_file: PasswordFile = None,
    ca: Annotated[Path | None, _file("The authority to trust, in place of the system's.")] = None,
    certificate: Certificate = None,
    private_key: PrivateKey = None,
    private_key_password: KeyPassword = None,
    client_id: Annotated[
        str | None, typer.Option(help="Names the session; by default, nearwise-MONITOR.")
    ] = None,
    protocol: Annotated[Protocol, typer.Option(help="The version of MQTT.")] = "5",
    ack_early: Annotated[
        bool,
        typer.Option(
            "--ack-early",
            help="Acknowledge a message once it is in the state file, for a broker whose "
            "in-flight window is smaller than a row.",
        ),
    ] = False,
    state: State = None,
    max_pending: MaxPending = MAX_PENDING,
    url: Url = DEFAULT_URL,
    key: Key = None,
    name_by: Annotated[
        list[str] | None,
        repeatable("PART", "Start tags' names with the 'topic', or with a field's text."),
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of times without an offset, if not UTC.")
    ] = None,
    ignore_time: Annotated[
        bool, typer.Option("--ignore-time", help="Date each message by its arrival.")
    ] = False,
    good_quality: Annotated[
        list[str] | None, repeatable("CODE", "A quality that is good, in place of the usual ones.")
    ] = None,
    ignore_quality: Annotated[
        bool, typer.Option("--ignore-quality", help="Take no field for a value's quality.")
    ] = False,
    retain: Annotated[bool, typer.Option(help="Publish alarms and the status as retained.")] = True,
    output_qos: Annotated[
        int, typer.Option(min=0, max=1, help="The QoS of what it publishes.")
    ] = 1,
    asset_level: Annotated[
        int | None,
        typer.Option(min=1, help="Feed the fleet MONITOR: this level of a topic names the asset."),
    ] = None,
) -> None:
    """Send MQTT messages to a monitor as readings, and publish its verdicts and alarms.

    A message is acknowledged once the service has stored it, or with --period the state file.
    """
    from nearwise_service.bridges import daemon
    from nearwise_service.bridges.assembly import Assembler
    from nearwise_service.bridges.mqtt.payloads import Payloads
    from nearwise_service.bridges.mqtt.quality import Quality
    from nearwise_service.bridges.mqtt.topics import Topics
    from nearwise_service.extras import needs_extra

    with needs_extra("mqtt", "The MQTT bridge"):
        from nearwise_service.bridges.mqtt.bridge import MqttBridge
        from nearwise_service.bridges.mqtt.connection import Broker, locate
        from nearwise_service.bridges.mqtt.inbox import Inbox

    if period is None and (hold is not None or (rows and tags)):
        raise ValueError("Give a --period to use --hold, or to combine --rows with --tags.")
    output = (output or f"nearwise/{monitor}").rstrip("/")
    quality = Quality(good_quality or (), ignore_quality)
    payloads = Payloads(time, _zone(timezone), ignore_time, name_by or (), quality)
    renames = _renames(rename or [])
    topics = Topics(output, rows or (), tags or (), strip, renames, payloads, asset_level)
    host, port, tls = locate(broker, ca, certificate, private_key, private_key_password)
    password = _password(username, password, password_file)
    client_id = client_id or f"nearwise-{monitor}"
    version5 = protocol == "5"
    peer = Broker(host, port, client_id, version5, tls, username, password, output_qos, retain)
    hold = HELD_PERIODS * (period or 0) if hold is None else hold
    daemon.address(url, "--url", "http", "https")
    stop = daemon.start()
    if password and not tls:
        daemon.log.warning("Without mqtts://, the password crosses the network in the clear.")
    with _delivering("mqtt", monitor, state, max_pending, url, key, bool(asset_level)) as sender:
        new_assembler = partial(Assembler, sender.counts, period, hold, wait)
        inbox = Inbox(topics, new_assembler, sender.spool, sender.counts)
        MqttBridge(peer, topics, inbox, sender, ack_early).run(stop)


@app.command()
def opcua(
    monitor: Monitor,
    server: Annotated[str, typer.Option(help="opc.tcp://HOST:PORT/PATH")] = DEFAULT_SERVER,
    node: Annotated[
        list[str] | None, repeatable("[TAG=]NODE_ID", "A variable, or a folder of them.")
    ] = None,
    nodes_file: Annotated[Path | None, _file("A file with one such node on each line.")] = None,
    period: Annotated[float, _seconds("The time between rows.", 0.01)] = 1.0,
    security: Annotated[
        Mode | None, typer.Option(help="By default, encrypt if certificates are given.")
    ] = None,
    policy: Annotated[Policy, typer.Option(help="The security policy.")] = "Basic256Sha256",
    certificate: Certificate = None,
    private_key: PrivateKey = None,
    private_key_password: KeyPassword = None,
    server_certificate: Annotated[Path | None, _file("The one that the server must show.")] = None,
    username: Username = None,
    password: Annotated[str | None, _secret("OPCUA_PASSWORD", "The user's password.")] = None,
    password_file: PasswordFile = None,
    state: State = None,
    max_pending: MaxPending = MAX_PENDING,
    url: Url = DEFAULT_URL,
    key: Key = None,
    exclude: Annotated[
        list[str] | None,
        repeatable("TAG", "Leave out a tag, a pattern such as 'Diag.*', or a node id."),
    ] = None,
) -> None:
    """Subscribe to OPC UA variables, and send a monitor a row of them at every period.

    A value whose quality is not good is missing.
    """
    import asyncio

    from nearwise_service.bridges import daemon
    from nearwise_service.extras import needs_extra

    with needs_extra("opcua", "The OPC UA bridge"):
        from nearwise_service.bridges.opcua.bridge import OpcuaBridge
        from nearwise_service.bridges.opcua.endpoint import Endpoint, load_security, locate
        from nearwise_service.bridges.opcua.nodes import parse_nodes

    listed = nodes_file.read_text("utf-8-sig").splitlines() if nodes_file else []
    nodes = parse_nodes([*(node or []), *listed])
    secure = load_security(
        security, policy, certificate, private_key, private_key_password, server_certificate
    )
    password = _password(username, password, password_file)
    endpoint = Endpoint(locate(server), secure, username, password)
    daemon.address(url, "--url", "http", "https")
    stop = daemon.start()
    if password and not secure:
        daemon.log.warning("Without --security, others on the network may get the password.")
    with _delivering("opcua", monitor, state, max_pending, url, key) as sender:
        bridge = OpcuaBridge(endpoint, nodes, exclude or [], period, sender)
        asyncio.run(bridge.run(stop))


@contextmanager
def _delivering(
    command: str,
    monitor: str,
    state: Path | None,
    max_pending: int,
    url: str,
    key: str | None,
    is_fleet: bool = False,
) -> Iterator["Sender"]:
    from nearwise_service.bridges.daemon import Totals, log
    from nearwise_service.bridges.sender import Sender
    from nearwise_service.bridges.spool import open_spool
    from nearwise_service.client import Client, route

    state = state or Path(f"nearwise-{command}-{route(monitor)}.db")
    owner = f"{command} {monitor}" + " --asset-level" * is_fleet
    with (
        Client(url, key, retries=0) as client,
        open_spool(state, owner, max_pending) as spool,
    ):
        log.info("Feeding %r at %s. Rows pending in %s: %d.", monitor, url, state, spool.pending)
        counts = Totals()
        target = client.fleet(monitor) if is_fleet else client.monitor(monitor)
        yield Sender(target, client.url, spool, counts)
        counts.report()


def _password(username: str | None, password: str | None, file: Path | None) -> str | None:
    try:
        password = file.read_text("utf-8-sig").rstrip("\r\n") if file else password
        (password or "").encode()
    except UnicodeError:
        raise ValueError("The password must be UTF-8 text.") from None
    if password and not username:
        raise ValueError("A password needs its --username.")
    return password


def _zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    from nearwise_service.formats.times.zones import parse_zone

    return parse_zone(name)


def _renames(pairs: list[str]) -> dict[str, str]:
    names = {old: new for old, _, new in (pair.rpartition("=") for pair in pairs)}
    if not all([*names, *names.values()]) or len(set(names.values())) < len(pairs):
        raise ValueError("Write --rename as OLD=NEW, and use each name once.")
    return names
