"""Mistakes on the command line, which end a bridge before it connects to anything."""

import shlex
import sys

import pytest

from nearwise_service.bridges import daemon


@pytest.fixture
def error(refusal, monkeypatch, identities):
    monkeypatch.setattr(daemon, "start", lambda: pytest.fail("the mistake was not noticed"))
    return lambda kind, flags="", status=1: refusal(
        kind, *shlex.split(flags.format(**vars(identities))), status=status
    )


TLS = "--rows a --broker mqtts://127.0.0.1"
SECURE = "--node i=1 --server-certificate {server.der} --certificate {bridge.pem}"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "with --rows or --tags"),
        ("--rows plant/#/flow", "not a topic filter"),
        ("--rows plant+", "not a topic filter"),
        ("--rows $share/group/a", "shared subscription"),
        ("--rows a/+ --rows +/b", "overlap"),
        ("--rows a --tags b", "Give a --period"),
        ("--rows a --output out/#", "without wildcards"),
        ("--rows a --timezone Mars", "as in --timezone Europe/Berlin"),
        ("--rows a --rename a", "OLD=NEW"),
        ("--rows a --rename a=c --rename b=c", "use each name once"),
        ("--rows a --broker http://127.0.0.1", "mqtt://HOST:PORT or mqtts://HOST:PORT"),
        ("--rows a --broker 127.0.0.1:99999", "mqtt://HOST:PORT"),
        ("--rows a --broker mqtt://a..b", "mqtt://HOST:PORT"),
        ("--rows a --broker mqtt://me:s3cret@127.0.0.1", "must not hold a user or a password"),
        ("--rows a --url http://me:s3cret@127.0.0.1", "must not hold a user or a password"),
        ("--rows a --password s3cret", "needs its --username"),
        ("--rows a --ca {authority.pem}", "Start --broker with mqtts://"),
        (TLS + " --ca {authority.der}", "no certificate in PEM form"),
        (TLS + " --certificate {bridge.pem} --private-key {stranger.key}", "belong together"),
        (TLS + " --certificate {bridge.pem} --private-key {bridge.locked_key}", "key-password"),
    ],
)
def test_mqtt(error, flags, message):
    assert message in error("mqtt", flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "with --node or --nodes-file"),
        ("--node FT101", "Write it like 'ns=2;s=FT101'"),
        ("--node ns=2", "Write it like 'ns=2;s=FT101'"),  # The shell took the semicolon.
        ("--node ns=2;i=seven", "is not a node"),
        ("--node i=1 --server http://127.0.0.1", "opc.tcp://HOST:PORT"),
        ("--node i=1 --security sign", "needs --certificate, --private-key and --server"),
        (SECURE + " --private-key {bridge.key} --security none", "would not be used"),
        (SECURE + " --private-key {stranger.key}", "is not the key of --certificate"),
        (SECURE + " --private-key {bridge.locked_key}", "--private-key-password"),
        (SECURE + " --private-key {bridge.key} --certificate {bridge.key}", "not a certificate"),
    ],
)
def test_opcua(error, flags, message):
    assert message in error("opcua", flags)


@pytest.mark.parametrize("flags", ["--period 0", "--period nan", "--ca absent", "--protocol 4"])
def test_a_malformed_value_is_a_usage_error(error, flags):
    assert flags.split()[0] in error("mqtt", f"--rows a {flags}", status=2)


@pytest.mark.parametrize(("extra", "package"), [("mqtt", "paho"), ("opcua", "asyncua")])
def test_a_missing_extra_gives_its_install_command(error, monkeypatch, extra, package):
    for name in list(sys.modules):
        if name.startswith(("nearwise_service.bridges.", f"{package}.")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    assert f"[{extra}]'" in error(extra)
