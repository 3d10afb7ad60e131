import json
import os
import pty
import signal
import socket
import subprocess
import sys

import pytest

from harness import noise_jpeg
from media import documents
from media.videos import video
from tilegate_cli.main import run
from tilegate_cli.places import clock
from tints import tinted

FIELDS = "path action reason category risk scores intent attention view views complete model place"
FIELDS += " timeline"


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


@pytest.fixture
def scenes(tmp_path):
    """Writes a video of one-second scenes, which the colour bundle blocks where they are red."""

    def scenes(count, red=()):
        stills = [tinted(at, "red" if at in red else "lime") for at in range(count)]
        (path := tmp_path / "clip.mp4").write_bytes(video(stills, times=range(count)))
        return path

    return scenes


def test_a_row_names_the_time_and_the_timeline_adds_every_stretch(scan, colour_bundle, scenes):
    clip = scenes(80, red=(2, 61, 62))
    status, out, _ = scan(clip, "--model", colour_bundle)
    assert status == 1
    assert out.endswith(f"{clip}: at 0:02.00\n")
    _, out, _ = scan(clip, "--model", colour_bundle, "--timeline")
    assert out.endswith("; flagged 0:02.00 to 0:03.00, 1:01.00 to 1:03.00\n")
    _, out, _ = scan(scenes(30, red=range(0, 24, 2)), "--model", colour_bundle, "--timeline")
    assert out.endswith("0:18.00 to 0:19.00, and 2 more\n")


def test_a_row_names_the_page_and_gives_text_no_score(scan, cats_server, samples, tmp_path):
    (tmp_path / "cat.pdf").write_bytes(documents.report(3, {2: samples["chelsea"]}))
    (tmp_path / "text.pdf").write_bytes(documents.report(3))
    _, cat, text = scan(tmp_path, "--url", cats_server)[1].splitlines()
    assert cat.startswith("block") and cat.endswith("cat.pdf: on page 2")
    assert text.split()[:4] == ["allow", "-", "-", "text_only"]


@pytest.mark.parametrize(
    ("seconds", "shown"), [(0, "0:00.00"), (59.999, "1:00.00"), (3847.25, "1:04:07.25")]
)
def test_times_read_as_in_a_player(seconds, shown):
    assert clock(seconds) == shown


def test_a_long_video_gets_a_bar_and_ctrl_c_does_not_wait_for_it(scenes):
    ours, terminal = pty.openpty()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"127.0.0.1:{silent.getsockname()[1]}"
        process = subprocess.Popen(
            [sys.executable, "-m", "tilegate_cli", "scan", scenes(2), "--url", url],
            stderr=terminal,
            env=os.environ | {"TERM": "xterm"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        os.close(terminal)
        with process, os.fdopen(ours, "rb", buffering=0) as screen:
            drawn = b""
            while b"clip.mp4" not in drawn:
                drawn += screen.read(4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == 130
