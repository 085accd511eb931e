"""TLS and passwords, and what the MQTT bridge says when it is pointed at the wrong thing."""

import subprocess

import pytest

from tests.bridges.certificates import KEY_PASSWORD
from tests.servers import free_port, wait_until

PASSWORD = "mqtt-s3cret"


@pytest.fixture
def guarded(mosquitto, identities, tmp_path):
    """A broker that wants TLS, a client's certificate and a password; and the flags for it."""
    users, authority, own = tmp_path / "users", identities.authority, identities.bridge
    subprocess.run(["mosquitto_passwd", "-b", "-c", users, "operator", PASSWORD], check=True)
    guard = [f"certfile {identities.server.pem}", f"keyfile {identities.server.key}"]
    guard += [f"cafile {authority.pem}", "require_certificate true", f"password_file {users}"]
    broker = mosquitto(guard=guard)
    broker.flags = [
        *("--broker", f"mqtts://127.0.0.1:{broker.guarded_port}", "--rows", "rows"),
        *("--ca", authority.pem, "--certificate", own.pem, "--private-key", own.key),
        *("--username", "operator"),
    ]
    return broker


def test_tls_with_a_certificate_and_a_password(bridge, guarded, identities, tmp_path):
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    flags = ["--password-file", "password", "--private-key", identities.bridge.locked_key]
    running = bridge("mqtt", *guarded.flags, *flags, NEARWISE_PRIVATE_KEY_PASSWORD=KEY_PASSWORD)
    running.says("Subscribed")
    guarded.plant.publish(("rows", {"n": number}) for number in range(100))
    assert running.values(100) == [{"n": number} for number in range(100)]
    assert "WARNING" not in running.stop()


def test_a_refusal_at_the_start_ends_it_with_the_remedy(bridge, guarded, identities):
    def error(*flags, password=PASSWORD):
        return bridge("mqtt", *guarded.flags, *flags, NEARWISE_MQTT_PASSWORD=password).error()

    stranger = identities.stranger
    assert "Check --username, the password" in error(password="wrong-s3cret")
    assert "its certificate is not trusted" in error("--ca", stranger.pem)
    assert "mismatch" in error("--broker", f"mqtts://localhost:{guarded.guarded_port}")
    assert "Give a --certificate that it trusts" in error(
        "--certificate", stranger.pem, "--private-key", stranger.key
    )


def test_it_waits_for_a_broker_that_is_not_there(bridge, guarded):
    for url, advice in [
        (f"mqtt://127.0.0.1:{free_port()}", "nothing listens there. Check the host and the port"),
        (f"mqtt://127.0.0.1:{guarded.guarded_port}", "mqtt:// or mqtts://"),
        (f"mqtts://127.0.0.1:{guarded.port}", "mqtt:// or mqtts://"),
    ]:
        bridge("mqtt", "--broker", url, "--rows", "rows").says(advice).stop()


def test_the_service_is_checked_before_any_message(bridge, refusal, broker, service):
    flags = "mqtt", "--broker", broker.url, "--rows", "rows"
    assert "NEARWISE_API_KEY" in bridge(*flags, NEARWISE_API_KEY="wrong-s3cret").error()
    assert "Check --url" in refusal(*flags, "--url", f"{service.url}/v1")
    message = refusal(*flags, monitor="my pump")
    assert "Error: Cannot use the service" in message
    assert "valid name" in message


def test_two_bridges_cannot_share_a_state_file(refusal, broker, mqtt):
    mqtt("--rows", "rows")
    assert "Another bridge is using" in refusal("mqtt", "--broker", broker.url, "--rows", "rows")


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_broker_without_retained_messages_or_qos_1(bridge, mosquitto, protocol):
    """MQTT 5 names what is lacking. With 3.1.1 the broker only hangs up."""
    broker = mosquitto("retain_available false", guard=["allow_anonymous true", "max_qos 0"])
    url = f"mqtt://127.0.0.1:{broker.guarded_port}"
    running = bridge("mqtt", "--broker", url, "--rows", "rows", "--protocol", protocol)
    if protocol == "3.1.1":
        running.says("give --no-retain or --output-qos 0").stop()
        running.flags += ["--no-retain", "--output-qos", 0]
        running.start()
    running.says("Subscribed")
    broker.plant.publish(("rows", {"n": number}) for number in range(50))
    assert running.values(50) == [{"n": number} for number in range(50)]
    running.until(lambda: len(broker.plant.heard["verdicts"]) == 50)
    running.kill()
    wait_until(lambda: broker.plant.heard["status"][-1] == {"online": False})
