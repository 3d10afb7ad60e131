"""A page with no picture in it, but with much that begins as a `data:` URL does."""

import random
import string

_LINES = (
    '<li class="{0} {1}" data-{2}="{3}"><a href="/{4}/{0}?id={n}">{1} {2} {3} {4}</a></li>\n',
    "<p>{0} {1}, {2} {3} {4} &amp; {n} {1} {0}.</p>\n",
    "function {0}(e,t){{return {1}({{url:t.{2},data:e,{3}:{n}}}).then(e=>e.data.{4})}}",
    '{{"{0}":{n},"data":{{"{1}":"https:\\/\\/example.com\\/{2}\\u003d{3}"}},"{4}":null}},',
    ".{0} .{1}{{margin:0 {n}px;background:url(/{2}/{3}.png)}}",
)
_NEAR_MISSES = (
    '{0}.src="data:image/png;base64,"+{1};',
    "@font-face{{src:url(data:font/woff2;base64,d09GMgABAAAA{0}{1}{2}{3})}}",
)
_NEAR_MISS_SHARE = 0.005


def sample_page(count: int) -> bytes:
    """`count` bytes of markup, script, JSON and CSS, which gzip shrinks to about a third."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(500)]
    page = bytearray(b"<!doctype html>")
    while len(page) < count:
        line = rng.choice(_NEAR_MISSES if rng.random() < _NEAR_MISS_SHARE else _LINES)
        page += line.format(*rng.choices(words, k=5), n=rng.randrange(1000)).encode()
    return bytes(page[:count])
