import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gateway.traffic import FORM, call, form
from tilegate_cli.main import run

SOME_FILES_ARE_PHOTOS = """
import schemathesis
from hypothesis import strategies as st

files = st.just(open("photo", "rb").read()) | st.binary(min_size=1)
schemathesis.openapi.media_type("application/octet-stream", files)
"""


def moderate(gateway, body, headers=None):
    response = call(gateway.http_port, "POST", "/v1/moderate", body, headers)
    return response.status, json.loads(response.data)


def test_the_answer_is_what_scan_prints(gateway, cats_server, samples, capsys):
    path = samples["chelsea"]
    run(["scan", str(path), "--url", cats_server, "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["action"] == "block"
    assert moderate(gateway, path.read_bytes()) == (200, {**printed, "path": "-"})
    zipped = moderate(gateway, gzip.compress(path.read_bytes()), {"Content-Encoding": "gzip"})
    assert zipped == (200, {**printed, "path": "-"})


def test_each_part_gets_its_own_entry_in_order(gateway, cat, coffee):
    files = [("кот.jpg", "image/jpeg", cat), ("a", "text/plain", b"?"), ("b", "x/y", coffee)]
    status, entries = moderate(gateway, form(*files), FORM)
    assert status == 200
    assert [(entry["path"], entry["action"]) for entry in entries] == [
        ("кот.jpg", "block"),
        ("a", "error"),
        ("b", "allow"),
    ]


@pytest.mark.parametrize(
    ("body", "headers", "status", "reason"),
    [
        (b"", {}, 400, "empty"),
        (b"<html>", {}, 415, "not_an_image"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), {}, 422, "damaged"),
        (b"text", {"Content-Encoding": "gzip"}, 400, "bad_encoding"),
        (b"text", FORM, 400, "bad_multipart"),
        (form(("a", "x/y", b"text")), FORM, 415, "not_an_image"),
        (form(), FORM, 400, "empty"),
        (form(*[("a", "x/y", b"")] * 65), FORM, 413, "too_many_parts"),
        (None, {"Content-Length": str(2**30)}, 413, "too_many_bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_has_its_status_and_reason(gateway, body, headers, status, reason):
    got, answer = moderate(gateway, body, headers)
    assert (got, answer["action"], answer["reason"]) == (status, "error", reason)


def test_a_url_is_not_fetched(gateway, origin, cat):
    url = origin.offer(cat, "image/jpeg")
    assert moderate(gateway, url.encode(), {"Content-Type": "text/uri-list"})[0] == 415
    assert call(gateway.http_port, "POST", f"/v1/moderate?url={url}").status == 400


def test_health_names_the_model_and_metrics_count_decisions(gateway, coffee):
    def count():
        lines = call(gateway.http_port, "GET", "/metrics").data.decode().splitlines()
        ours = 'tilegate_gateway_decisions_total{action="allow"'
        return sum(float(line.split()[-1]) for line in lines if line.startswith(ours))

    before = count()
    model = moderate(gateway, coffee)[1]["model"]
    assert count() == before + 1
    health = call(gateway.http_port, "GET", "/health")
    assert (health.status, json.loads(health.data)) == (200, {"healthy": True, "model": model})


def test_the_api_passes_schemathesis(gateway, coffee, tmp_path):
    # The schema cannot say that bytes must be an image, so valid requests can get 415 or 422.
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"query.profile" = "strict"\n'
        '[checks.positive_data_acceptance]\nexpected-statuses = ["2xx", "415", "422"]\n'
    )
    (tmp_path / "photo").write_bytes(coffee)
    (tmp_path / "hooks.py").write_text(SOME_FILES_ARE_PHOTOS)
    before = len(gateway.decisions())
    command = [Path(sys.executable).with_name("schemathesis"), "run", "--checks=all", "--seed=1"]
    command += ["--max-examples=40", "--request-timeout=120", "--suppress-health-check=too_slow"]
    done = subprocess.run(
        [*command, f"{gateway.http_url}/openapi.json"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env={**os.environ, "no_proxy": "*", "SCHEMATHESIS_HOOKS": "hooks"},
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert {"allow", "error"} <= {line["action"] for line in gateway.decisions()[before:]}
    print(done.stdout)
