import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from harness import BackgroundServer, noise_jpeg
from tilegate.errors import InputError, UnavailableError
from tilegate_cli.main import run
from tilegate_client import AsyncClient, Client, Tls
from tilegate_server.listener import Listener
from tilegate_server.tls import ServerTls


@pytest.fixture(scope="module")
def server(mil_bundle, authority):
    """TLS alone, with a wildcard certificate from an intermediate authority."""
    cert, key = authority.issue("server", "*.example.test", through=authority.ca.create_child_ca())
    with BackgroundServer(mil_bundle, "--tls-cert", cert, "--tls-key", key) as running:
        yield running


def test_a_client_that_trusts_the_authority_gets_verdicts(server, authority):
    tls = Tls(authority.root, server_name="box.example.test")

    async def classify():
        async with AsyncClient(server.address, tls=tls) as client:
            return await client.classify(noise_jpeg(1))

    with Client(server.address, tls=tls) as client:
        assert client.classify(noise_jpeg(1)) == asyncio.run(classify())


def test_a_client_without_tls_is_refused(server):
    with Client(server.address) as client, pytest.raises(UnavailableError):
        client.probe()


def test_a_client_refuses_a_server_of_another_authority_or_name(server, authority, stranger):
    for tls in (
        Tls(stranger.root, server_name="box.example.test"),
        Tls(server_name="box.example.test"),
        Tls(authority.root),
    ):
        refused = pytest.raises(UnavailableError, match=r"(?i)verif")
        with Client(server.address, tls=tls) as client, refused:
            client.probe()


def test_files_that_cannot_be_used_are_named(authority, tmp_path):
    cert, key = authority.issue("one", "one.test")
    _, other_key = authority.issue("other", "other.test")
    text = tmp_path / "notes.txt"
    text.write_text("no certificate")
    for (ca, own, own_key), message in {
        (text, cert, key): "notes.txt holds no certificate",
        (authority.root, key, cert): "one.key holds no certificate",
        (authority.root, cert, other_key): "other.key is not the key of .*one.crt",
        (authority.root, cert, tmp_path / "gone.key"): "gone.key: No such file",
    }.items():
        with pytest.raises(InputError, match=message):
            Client(tls=Tls(ca, own, own_key))
        with pytest.raises(InputError, match=message):
            ServerTls(own, own_key, ca)


def test_a_server_refuses_to_start_on_an_expired_certificate(authority, capsys):
    cert, key = authority.issue("old", "old.test", not_after=datetime.now(UTC) - timedelta(days=1))
    assert run(["serve", f"--tls-cert={cert}", f"--tls-key={key}"]) == 2
    assert "old.crt is valid only from" in capsys.readouterr().err


def test_listening_beyond_loopback_needs_tls_and_an_installed_triton(authority):
    tls = ServerTls(*authority.issue("open", "open.test"))
    with pytest.raises(InputError, match="needs --tls-cert"):
        Listener.checked("0.0.0.0", 0, 0, None, insecure=False, embedded=False)
    with pytest.raises(InputError, match="loopback only"):
        Listener.checked("0.0.0.0", 0, 0, tls, insecure=True, embedded=True)
