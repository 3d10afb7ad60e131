import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.icap_streams import parse
from tilegate_benchmarks.icap_client import head
from tilegate_gateway.icap.parser import End, Request

seeded = settings(
    derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
pieces = st.lists(st.binary(min_size=1, max_size=40) | st.just(b"\r\n0\r\n\r\n"), max_size=3)
values = st.text([chr(code) for code in [*range(33, 127), *range(161, 256)]], max_size=20)


def chunked(pieces, last=b"0"):
    return b"".join(b"%X\r\n%b\r\n" % (len(piece), piece) for piece in pieces) + last + b"\r\n\r\n"


@st.composite
def requests(draw):
    """The bytes of a request, and what they mean."""
    kind = draw(st.sampled_from(["req", "res"]))
    value = draw(values)
    http = head("BREW /pot HTTP/1.1" if kind == "req" else "HTTP/1.1 200 OK", {"X-Note": value})
    shape = draw(st.sampled_from(["no body", "plain", "whole preview", "preview"]))
    first, rest = draw(pieces), draw(pieces)
    body, meaning = b"", []
    if shape != "no body":
        body = chunked(first, b"0; ieof" if shape == "whole preview" else b"0")
        meaning = [b"".join(first), End(has_more=shape == "preview")]
    if shape == "preview":
        body += chunked(rest)
        meaning += [b"".join(rest), End()]
    fields = {"Encapsulated": f"{kind}-hdr=0, {kind if body else 'null'}-body={len(http)}"}
    if "preview" in shape:
        fields["Preview"] = sum(map(len, first))
    method = "REQMOD" if kind == "req" else "RESPMOD"
    stream = head(f"{method} icap://host/service ICAP/1.0", fields) + http + body
    return stream, [(method, http, value), *filter(None, meaning)]


def summary(event):
    if not isinstance(event, Request):
        return event
    http = event.http_request if event.method == "REQMOD" else event.http_response
    return event.method, http.raw, http.get("x-note")


@seeded
@given(st.lists(requests(), min_size=1, max_size=3), st.data())
def test_any_split_of_valid_requests_gives_what_was_sent(sent, data):
    stream = b"".join(stream for stream, _ in sent)
    meant = [event for _, events in sent for event in events]
    for cuts in (data.draw(st.lists(st.integers(0, len(stream)))), range(len(stream))):
        assert [summary(event) for event in parse(stream, cuts)] == meant


@seeded
@given(requests(), st.booleans(), st.data())
def test_any_split_of_damaged_requests_gives_one_result(request, ask_for_more, data):
    stream = bytearray(request[0] * 2)
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(stream) - 1))
        stream[at : at + data.draw(st.integers(0, 3))] = data.draw(st.binary(max_size=3))
    cuts = data.draw(st.lists(st.integers(0, len(stream))))
    assert parse(stream, cuts, ask_for_more) == parse(stream, (), ask_for_more)


def respmod(encapsulated, rest=b"", **fields):
    return head("RESPMOD icap://a/b ICAP/1.0", {"Encapsulated": encapsulated, **fields}) + rest


@pytest.mark.parametrize(
    ("stream", "status"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", 400),
        (b"OPTIONS icap://a/b ICAP/2.0\r\n\r\n", 505),
        (b"LOG icap://a/b ICAP/1.0\r\n\r\n", 501),
        (b"REQMOD icap://a/b ICAP/1.0\r\n\r\n", 400),
        (b"OPTIONS icap://a/b ICAP/1.0\r\nX: " + b"x" * 2**16 + b"\r\n\r\n", 400),
        (respmod("req-body=0"), 400),
        (respmod("res-hdr=5, res-body=2"), 400),
        (respmod("res-hdr=0, res-body=65537"), 400),
        (respmod("res-hdr=0, null-body=17", b"HTTP/1.1 200 OK\r\n"), 400),
        (respmod("res-body=0", b"-1\r\n"), 400),
        (respmod("res-body=0", b"1\r\nab\r\n"), 400),
        (respmod("res-body=0", b"1" * 2000), 400),
        (respmod("res-body=0", b"0\r\n" + b"A: b\r\n" * 20_000), 400),
        (respmod("res-body=0", b"3\r\nabc\r\n", Preview=2), 400),
        (respmod("res-body=0", Preview="-1"), 400),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_broken_request_is_refused_however_it_is_split(stream, status):
    whole = parse(stream)
    assert whole[-1][0] == status
    assert parse(stream, range(0, len(stream), 7)) == whole
