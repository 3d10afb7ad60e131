"""Bodies to send, and the programs and the origin to send them with."""

import http.client
import io
import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from PIL import Image

from tilegate_benchmarks import gateway_process, icap_client
from tilegate_benchmarks.icap_client import head
from tilegate_server.listener import free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
FORM = {"Content-Type": "multipart/form-data; boundary=frontier"}


class BackgroundGateway(gateway_process.BackgroundGateway):
    def decisions(self):
        return [json.loads(line) for line in self.log_file.read_bytes().splitlines()]


class IcapClient(icap_client.IcapClient):
    def options(self, service):
        first = f"OPTIONS icap://gateway/{service}{self._query} ICAP/1.0"
        self.socket.sendall(head(first, {"Host": "gateway"}))
        return self.read()

    def reqmod(self, body, headers=None, *, method="POST", preview=4096, allow_204=False):
        fields = {"Host": "example.com", "Content-Length": len(body or b""), **(headers or {})}
        asked = head(f"{method} http://example.com/upload HTTP/1.1", fields)
        sections = f"req-hdr=0, {'null' if body is None else 'req'}-body"
        return self._call("REQMOD", sections, asked, body, preview, allow_204)


def encoded(picture, kind="JPEG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def size_of(data):
    return Image.open(io.BytesIO(data)).size


def is_placeholder(data):
    picture = Image.open(io.BytesIO(data))
    return picture.format == "PNG" and picture.getcolors(2) is not None


def not_an_image(count):
    return b"PK\3\4" + random.Random(count).randbytes(count - 4)


def form(*files):
    """Each file is a name, a type and the bytes."""
    parts = (
        f'--frontier\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n'
        f"Content-Type: {kind}\r\n\r\n".encode()
        + data
        + b"\r\n"
        for name, kind, data in files
    )
    return b"".join(parts) + b"--frontier--\r\n"


def eventually(condition, patience_s=60):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def call(port, method, target, body=None, headers=None):
    """The response, with its body read into `data`."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        with suppress(BrokenPipeError, ConnectionResetError):  # a refusal may come early
            connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        response.data = response.read()
    return response


def program(name, package):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or pytest.skip(f"{name} is not installed (Debian's package is {package})")


def c_icap(gateway, folder, body, *options):
    """What c-icap's client prints, and the body that it gets."""
    sent, received = folder / "sent", folder / "received"
    sent.write_bytes(body)
    received.unlink(missing_ok=True)
    service = "reqmod" if "-req" in options else "respmod"
    command = [program("c-icap-client", "c-icap"), "-i", "127.0.0.1", "-p", str(gateway.icap_port)]
    command += ["-s", service, "-f", sent, "-o", received, "-v", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    return done.stdout + done.stderr, received.read_bytes() if received.exists() else None


@contextmanager
def running_squid(gateway, query=""):
    """Squid with the configuration in deploy/. Yields its port."""
    binary, port = program("squid", "squid"), free_port()
    ours = (DEPLOY / "gateway/squid.conf").read_text().replace(":1344/", f":{gateway.icap_port}/")
    ours = ours.replace("mod bypass=", f"mod{query} bypass=")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # started as root, Squid becomes another user
        settings = Path(folder, "squid.conf")
        settings.write_text(
            f"http_port 127.0.0.1:{port}\n"
            "acl origin dstdomain -n 127.0.0.1\nhttp_access allow origin\nhttp_access deny all\n"
            "pid_filename none\naccess_log none\ncache_log /dev/null\nnetdb_filename none\n"
            "pinger_enable off\ndns_nameservers 127.0.0.1\nvisible_hostname test\n"
            f"shutdown_lifetime 0 seconds\n{ours}"
        )
        process = subprocess.Popen([binary, "-N", "-n", f"test{port}", "-f", settings], cwd=folder)
        try:
            eventually(lambda: process.poll() is not None or _is_open(port))
            yield port
        finally:
            process.terminate()
            process.wait()


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Origin(ThreadingHTTPServer):
    """Sends its files as fast as it can, and keeps the uploads that arrive whole."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.uploads = {}, []
        self.stream_may_end = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def offer(self, data, content_type, **headers):
        path = f"/{len(self.files)}"
        self.files[path] = data, {"Content-Type": content_type, **headers}
        return self.url + path

    def handle_error(self, *arguments):
        """A proxy that has got its answer elsewhere hangs up."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/events":
            self._start(200, {"Content-Type": "text/event-stream", "Connection": "close"})
            self.wfile.write(b"data: " + b"x" * 80 + b"\n\n")
            self.server.stream_may_end.wait(120)
            return
        data, headers = self.server.files[self.path]
        status = 200
        if asked := self.headers["Range"]:
            first, last = map(int, asked.removeprefix("bytes=").split("-"))
            headers = {**headers, "Content-Range": f"bytes {first}-{last}/{len(data)}"}
            status, data = 206, data[first : last + 1]
        self._start(status, {**headers, "Content-Length": len(data)})
        self.wfile.write(data)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(data := self.rfile.read(length)) == length:
            self.server.uploads.append(data)
        self._start(201, {"Content-Length": 0})

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def log_message(self, *arguments):
        pass
