"""Fuzz the ICAP parser: `pip install atheris`, then run this with `-max_total_time=600`.

Any exception but `IcapError` is a failure, and so is a result that depends on the split.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tilegate_gateway"]):
    from icap_streams import parse

ASKED = b"POST http://a/b HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\n"
ANSWERED = b"HTTP/1.1 206 Partial\r\nTransfer-Encoding: chunked\r\nContent-Type: image/png\r\n\r\n"
SEEDS = [
    b"OPTIONS icap://a/respmod ICAP/1.0\r\nHost: a\r\n\r\n",
    b"OPTIONS icap://a/reqmod ICAP/1.0\r\nEncapsulated: opt-body=0\r\n\r\n1\r\na\r\n0\r\n\r\n",
    b"REQMOD icap://a/reqmod ICAP/1.0\r\nEncapsulated: req-hdr=0, null-body=%d\r\n\r\n%b"
    % (len(ASKED), ASKED),
    b"REQMOD icap://a/reqmod ICAP/1.0\r\nPreview: 5\r\nEncapsulated: req-hdr=0, req-body=%d\r\n\r\n"
    b"%b5\r\nhello\r\n0; ieof\r\n\r\n" % (len(ASKED), ASKED),
    b"RESPMOD icap://a/respmod ICAP/1.0\r\nAllow: 204\r\nPreview: 2\r\n"
    b"Encapsulated: req-hdr=0, res-hdr=%d, res-body=%d\r\n\r\n%b%b"
    b"2\r\nab\r\n0\r\n\r\nA;x=y\r\n0123456789\r\n0\r\nName: value\r\n\r\n"
    % (len(ASKED), len(ASKED + ANSWERED), ASKED, ANSWERED),
]


def check(data):
    """The first byte chooses the split, and whether previews are continued."""
    choice, stream = data[0] if data else 0, data[1:]
    more, step = bool(choice & 1), 1 + choice // 2
    assert parse(stream, range(0, len(stream), step), more) == parse(stream, (), more)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for index, seed in enumerate([*SEEDS, b"".join(SEEDS)]):
            Path(corpus, str(index)).write_bytes(b"\x21" + seed)
        atheris.Setup([*sys.argv, "-timeout=30", "-print_final_stats=1", corpus], check)
        atheris.Fuzz()
