import json
import os
import socket

import pytest

from harness import noise_jpeg
from tilegate_cli.main import run

FIELDS = "path action reason category risk scores intent attention view views complete model place"


@pytest.fixture
def scan(capsys):
    def scan(*arguments):
        return (run(["scan", *map(str, arguments)]), *capsys.readouterr())

    return scan


def test_the_exit_status_tells_allowed_from_flagged_from_failed(scan, cats_server, samples):
    assert scan("--url", cats_server, samples["coffee"])[0] == 0
    assert scan("--url", cats_server, samples["coffee"], samples["chelsea"])[0] == 1
    assert scan("--url", cats_server, samples["chelsea"], "no-such-file")[0] == 2


def test_json_has_a_line_for_each_file_and_is_the_same_with_or_without_a_server(
    scan, mil_bundle, mil_server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/deep/no_extension").write_bytes(noise_jpeg(1))
    (tmp_path / "in/deep/loop").symlink_to(tmp_path / "in")
    (tmp_path / "in/empty.jpg").touch()
    os.mkfifo(tmp_path / "in/pipe")
    status, out, _ = scan("./in", "--json", "--model", mil_bundle)
    judged, failed = map(json.loads, out.splitlines())
    assert (status, judged["path"], list(judged)) == (2, "./in/deep/no_extension", FIELDS.split())
    assert [len(row) for row in judged["attention"]] == [4, 4, 4, 4]
    assert (failed["path"], failed["action"], failed["reason"]) == (
        "./in/empty.jpg",
        "error",
        "empty",
    )
    assert scan("./in", "--json", "--url", mil_server)[:2] == (status, out)


def test_a_file_name_cannot_steer_the_terminal(scan, mil_server, tmp_path):
    (tmp_path / os.fsdecode(b"a\x1b[2J\nallow \xff[bold].jpg")).write_bytes(noise_jpeg(1))
    _, out, _ = scan(tmp_path, "--url", mil_server)
    _header, row = out.splitlines()
    assert row.endswith(r"a\x1b[2J\nallow \udcff[bold].jpg")


def test_what_stops_a_scan_gets_one_line(scan, mil_bundle, samples, tmp_path):
    (policy := tmp_path / "policy.toml").write_text("block = 1")
    (tmp_path / "empty").mkdir()
    photos = list(samples.values())
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        for arguments, cause in (
            ([*photos, "--url", f"127.0.0.1:{bound.getsockname()[1]}"], "is unavailable"),
            ([*photos, "--model", tmp_path], "is not a bundle"),
            ([*photos, "--model", mil_bundle, "--policy", policy], "unknown key 'block'"),
            ([*photos, "--url", "localhost:1", "--policy", policy], "its own model and policy"),
            ([tmp_path / "empty"], "no files"),
        ):
            status, out, err = scan(*arguments)
            assert (status, out, err.count("\n")) == (2, "", 1)
            assert cause in err
