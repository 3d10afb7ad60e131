import pytest
import trustme

from tilegate_client import Tls


class Authority:
    """A private CA, with its certificates as files."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.ca, self.root = folder, trustme.CA(), folder / "ca.crt"
        self.ca.cert_pem.write_to_path(self.root)

    def issue(self, name, *identities, through=None, **options):
        """The files of a certificate, with its chain, and of its key."""
        leaf = (through or self.ca).issue_cert(*identities, **options)
        cert, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        cert.write_bytes(b"".join(blob.bytes() for blob in leaf.cert_chain_pems))
        leaf.private_key_pem.write_to_path(key)
        return cert, key

    def client(self, **options):
        return Tls(self.root, *self.issue("client", "gateway.test"), **options)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls") / "ours")


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls") / "theirs")
