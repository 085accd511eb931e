"""Throwaway certificates that suit both TLS on loopback and OPC UA."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

KEY_PASSWORD = "key-s3cret"


class Identity:
    """Writes NAME.pem, NAME.der, NAME.key and NAME.locked.key. Without an issuer, it is one."""

    def __init__(self, folder, name, issuer=None, address="127.0.0.1"):
        self.uri = f"urn:test:{name}"
        self._key = rsa.generate_private_key(65537, 2048)
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        self.certificate = self._issue(issuer or self, address)
        self.pem, self.der, self.key, self.locked_key = (
            folder / f"{name}.{suffix}" for suffix in ("pem", "der", "key", "locked.key")
        )
        self.pem.write_bytes(self.certificate.public_bytes(serialization.Encoding.PEM))
        self.der.write_bytes(self.certificate.public_bytes(serialization.Encoding.DER))
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        lock = serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
        self.key.write_bytes(self._key.private_bytes(*form, serialization.NoEncryption()))
        self.locked_key.write_bytes(self._key.private_bytes(*form, lock))

    def _issue(self, issuer, address):
        now, public, signs = datetime.now(UTC), self._key.public_key(), issuer is self
        is_name = address == "localhost"
        host = x509.DNSName(address) if is_name else x509.IPAddress(ip_address(address))
        names = [x509.UniformResourceIdentifier(self.uri), host]
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer._key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(self._name)
            .issuer_name(issuer._name)
            .public_key(public)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.SubjectAlternativeName(names), False)
            .add_extension(x509.BasicConstraints(signs, None), True)
            .add_extension(x509.KeyUsage(*[True] * 4, False, signs, signs, False, False), True)
            .add_extension(x509.ExtendedKeyUsage(uses), False)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
            .add_extension(authority, False)
            .sign(issuer._key, hashes.SHA256())
        )
