"""Triton's TLS settings, and the credentials with which the supervisor calls it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tilegate.errors import InputError
from tilegate_client import Tls


@dataclass(frozen=True)
class ServerTls:
    cert: Path
    key: Path
    client_ca: Path | None = None

    def __post_init__(self) -> None:
        self._checked()

    def _checked(self) -> x509.Certificate:
        # Given files that it cannot use, Triton says only that its port is taken.
        Tls(self.client_ca, self.cert, self.key).check_files()
        certificate = x509.load_pem_x509_certificate(self.cert.read_bytes())
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if not start <= datetime.now(UTC) <= end:
            raise InputError(f"{self.cert} is valid only from {start} to {end}")
        return certificate

    def prepare(self, workspace: Path) -> tuple[list[str], Tls]:
        """Triton's arguments, and how the supervisor connects. `workspace` must be private."""
        name = _server_name(self._checked())  # again, because a restart may come months later
        # Copies, so that a renewal cannot part the certificate from its key or the supervisor's.
        cert, key = workspace / "server.pem", workspace / "server.key"
        cert.write_bytes(self.cert.read_bytes())
        key.write_bytes(self.key.read_bytes())
        arguments = [
            "--grpc-use-ssl=true",
            f"--grpc-server-cert={cert}",
            f"--grpc-server-key={key}",
        ]
        if self.client_ca is None:
            return arguments, Tls(cert, server_name=name)
        # The operator's authority has issued the supervisor nothing, so it trusts one of its own.
        own_cert, own_key = write_self_signed("tilegate supervisor", workspace / "supervisor")
        authorities = workspace / "client-authorities.pem"
        authorities.write_bytes(self.client_ca.read_bytes() + b"\n" + own_cert.read_bytes())
        arguments += ["--grpc-use-ssl-mutual=true", f"--grpc-root-cert={authorities}"]
        return arguments, Tls(cert, own_cert, own_key, name)


def write_self_signed(name: str, stem: Path) -> tuple[Path, Path]:
    """A new certificate and its key, as `stem` with the endings .pem and .key."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=3650),
    ).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    cert_file, key_file = stem.with_suffix(".pem"), stem.with_suffix(".key")
    cert_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return cert_file, key_file


def _server_name(certificate: x509.Certificate) -> str:
    """A name that the certificate is valid for."""
    try:
        others = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        names = [
            *others.get_values_for_type(x509.DNSName),
            *others.get_values_for_type(x509.IPAddress),
        ]
    except x509.ExtensionNotFound:
        names = []
    common = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    first = next(iter([*names, *(attribute.value for attribute in common)]), "localhost")
    return str(first).replace("*", "probe")
