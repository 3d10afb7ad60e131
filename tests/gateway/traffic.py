"""Bodies to send, and the programs and the origin to send them with."""

import base64
import gzip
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
import zlib
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import brotli
import pytest
import zstandard
from PIL import Image

from tilegate_benchmarks import gateway_process, icap_client
from tilegate_benchmarks.icap_client import head
from tilegate_server.listener import free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
FORM = {"Content-Type": "multipart/form-data; boundary=frontier"}
CODINGS = {
    "gzip": gzip.compress,
    "GZIP, br": lambda data: brotli.compress(gzip.compress(data), quality=1),
    "x-gzip": lambda data: gzip.compress(b"") + gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "deflate": zlib.compress,
    "identity, deflate": lambda data: zlib.compress(data, wbits=-15),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstandard.compress,
    "utf-8": lambda data: data,
}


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


def passed(answer, body):
    return answer.status == 204 or (answer.body == body and "x-tilegate" not in answer.http_headers)


def reason(answer):
    return answer.http_headers["x-tilegate"].partition("reason=")[2]


def data_url(picture, declared=b"image/jpeg"):
    return b"data:%b;base64,%b" % (declared, base64.b64encode(picture))


def svg_of(picture):
    size = b'width="%d" height="%d"' % size_of(picture)
    markup = b'<svg xmlns="http://www.w3.org/2000/svg" %b><image %b href="%b"/></svg>'
    return markup % (size, size, data_url(picture))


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


def ranges_of(data, headers, *spans):
    """The body and the headers of a 206. Each span is a first and a last byte."""
    pieces = [
        (f"bytes {first}-{last}/{len(data)}", data[first : last + 1]) for first, last in spans
    ]
    if len(pieces) == 1:
        return pieces[0][1], {**headers, "Content-Range": pieces[0][0]}
    start = "\r\n--frontier\r\nContent-Type: {}\r\nContent-Range: {}\r\n\r\n"
    parts = (start.format(headers["Content-Type"], span).encode() + part for span, part in pieces)
    several = {**headers, "Content-Type": "multipart/byteranges; boundary=frontier"}
    return b"".join(parts) + b"\r\n--frontier--\r\n", several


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
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def offer(self, data, content_type, path=None, **headers):
        """`data` may be a queue, whose pieces are sent as they come, until an empty one."""
        path = path or f"/{len(self.files)}"
        self.files[path] = data, {"Content-Type": content_type, **headers}
        return self.url + path

    def handle_error(self, *arguments):
        """A proxy that has got its answer elsewhere hangs up."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        data, headers = self.server.files[self.path.partition("?")[0]]
        if not isinstance(data, bytes):
            self._start(200, {**headers, "Transfer-Encoding": "chunked"})
            while piece := data.get(timeout=120):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")
            return
        status = 200
        if asked := self.headers["Range"]:
            bounds = (span.split("-") for span in asked.removeprefix("bytes=").split(","))
            end = len(data) - 1
            spans = [(int(first), min(int(last or end), end)) for first, last in bounds]
            status, (data, headers) = 206, ranges_of(data, headers, *spans)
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
