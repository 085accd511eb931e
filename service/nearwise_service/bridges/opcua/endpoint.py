"""Where an OPC UA server is, and how to talk to it safely."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import security_policies
from asyncua.crypto.uacrypto import CertProperties
from asyncua.ua.uaerrors import UaError
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from nearwise_service.bridges.daemon import Misconfigured, address

MODES = {"sign": ua.MessageSecurityMode.Sign, "encrypt": ua.MessageSecurityMode.SignAndEncrypt}
NONE = ua.MessageSecurityMode.None_
REQUEST_SECONDS = 10
SESSION_SECONDS = 60  # How long a killed bridge takes up one of the server's few sessions.
DER = serialization.Encoding.DER


@dataclass(frozen=True)
class Security:
    """A secure channel's settings. The server must show exactly `server_certificate`."""

    mode: str
    policy: str
    certificate: x509.Certificate
    private_key: bytes = field(repr=False)
    server_certificate: x509.Certificate

    @property
    def application_uri(self) -> str | None:
        """Servers insist that a client goes by the URI in its certificate."""
        for extension in self.certificate.extensions:
            if isinstance(names := extension.value, x509.SubjectAlternativeName):
                return next(iter(names.get_values_for_type(x509.UniformResourceIdentifier)), None)
        return None


@dataclass(frozen=True)
class Endpoint:
    url: str
    security: Security | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"the server at {self.url}"

    async def check(self) -> None:
        """Compare the options with the server's offer. On a bad fit, a server just hangs up."""
        offers: list[ua.EndpointDescription] = []
        with suppress(UaError, OSError):  # Some list their endpoints only on a secure channel.
            offers = await Client(self.url, REQUEST_SECONDS).connect_and_get_server_endpoints()
        security = self.security
        wanted = _flags(MODES[security.mode], security.policy) if security else _flags(NONE, "")
        shown = {
            _flags(offer.SecurityMode, offer.SecurityPolicyUri): offer.ServerCertificate or b""
            for offer in offers
        }
        if shown and wanted not in shown:
            raise Misconfigured(f"it does not offer {wanted}. Give {', or '.join(sorted(shown))}")
        own = security.server_certificate.public_bytes(DER) if security else b""
        if shown and not shown[wanted].startswith(own):  # Its issuers' may follow.
            raise Misconfigured("its certificate is not the one in --server-certificate")

    async def client(self) -> Client:
        """A client that is ready to connect."""
        client = Client(self.url, timeout=REQUEST_SECONDS, watchdog_intervall=REQUEST_SECONDS)
        client.name = client.description = "nearwise"
        client.session_timeout = SESSION_SECONDS * 1000
        if self.username:
            client.set_user(self.username)
            client.set_password(self.password or "")
        if security := self.security:
            client.application_uri = security.application_uri or client.application_uri
            await client.set_security(
                getattr(security_policies, f"SecurityPolicy{security.policy}"),
                CertProperties(security.certificate.public_bytes(DER), "der"),
                CertProperties(security.private_key, "der"),
                server_certificate=CertProperties(
                    security.server_certificate.public_bytes(DER), "der"
                ),
                mode=MODES[security.mode],
            )
        return client


def locate(url: str) -> str:
    parts = address(url, "--server", "opc.tcp")
    return (parts if parts.port else parts._replace(netloc=f"{parts.netloc}:4840")).geturl()


def load_security(
    mode: str | None,
    policy: str,
    certificate: Path | None,
    private_key: Path | None,
    key_password: str | None,
    server_certificate: Path | None,
) -> Security | None:
    """Read the files, in PEM or DER. Giving any of them asks for encryption by default."""
    given = certificate or private_key or server_certificate
    mode = mode or ("encrypt" if given else "none")
    if mode == "none":
        if given:
            raise ValueError("With --security none, the certificates would not be used.")
        return None
    if not (certificate and private_key and server_certificate):
        raise ValueError(
            "A secure connection needs --certificate, --private-key and --server-certificate."
        )
    own = _certificate(certificate)
    key = _private_key(private_key, key_password, own)
    return Security(mode, policy, own, key, _certificate(server_certificate))


def _flags(mode: ua.MessageSecurityMode, policy_uri: str | None) -> str:
    """An endpoint, as the options that select it."""
    policy = (policy_uri or "").rpartition("#")[2].replace("_", "")
    name = next((name for name in MODES if MODES[name] == mode), None)
    return f"--security {name} --policy {policy}" if name else "--security none"


def _certificate(path: Path) -> x509.Certificate:
    data = path.read_bytes()
    load = x509.load_pem_x509_certificate if b"-----" in data else x509.load_der_x509_certificate
    try:
        return load(data)
    except ValueError:
        raise ValueError(f"{path} is not a certificate in PEM or DER form.") from None


def _private_key(path: Path, password: str | None, certificate: x509.Certificate) -> bytes:
    data = path.read_bytes()
    pem = b"-----" in data
    load = serialization.load_pem_private_key if pem else serialization.load_der_private_key
    try:
        key = load(data, password.encode() if password else None)
    except (ValueError, TypeError):
        raise ValueError(
            f"Cannot read the key in {path}. It must be PEM or DER, with --private-key-password "
            "if and only if it is encrypted."
        ) from None
    if key.public_key() != certificate.public_key():
        raise ValueError(f"{path} is not the key of --certificate.")
    return key.private_bytes(DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
