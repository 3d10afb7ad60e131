"""Chromium loads one page with every kind of content, directly and through Squid."""

import gzip
import io
import json
from queue import SimpleQueue
from urllib.parse import quote

from PIL import Image, ImageDraw

from gateway.traffic import data_url, encoded, not_an_image, running_squid, svg_of

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="120" height="80">{}</svg>'
SHAPES = (
    '<circle cx="40" cy="40" r="30" fill="teal">{}</circle><path d="M80 10h30v60z" fill="red"/>'
)
STYLE = """<!doctype html><link rel="icon" href="data:,"><style>
body { font: 13px sans-serif; display: flex; flex-wrap: wrap; gap: 12px }
figure { margin: 0; width: 200px } figure > :first-child { display: block; max-width: 200px;
max-height: 190px } div { width: 150px; height: 100px }</style>"""
SCRIPT = """<script>
const show = (id, url) => new Promise(done => Object.assign(
  document.getElementById(id), {onload: done, onerror: done, src: url}));
const tell = (id, text) => document.getElementById(id).textContent = text;
const piece = async (url, range) => {
  const response = await fetch(url, {headers: {Range: "bytes=" + range}, cache: "no-store"});
  return response.status + " " + (await response.arrayBuffer()).byteLength;
};
async function run(urls) {
  for (const subject of ["cat", "rocket"]) {
    await show("json " + subject, (await (await fetch(urls[subject])).json()).picture);
    await show("script " + subject, inScript[subject]);
  }
  const events = new EventSource(urls.events);
  await new Promise(done => events.onmessage = ({data}) => {
    const [id, text] = JSON.parse(data);
    id == "events" ? done(tell(id, text)) : show(id, text);
  });
  events.close();
  await Promise.all([...document.images].map(image => image.decode()));
  const answers = [await piece(urls.zip, "0-0"), await piece(urls.zip, "5000-9999"),
    await piece(urls.zip, "0-9,100-199"), await piece(urls.photo, "100-4999")];
  tell("ranges", answers.join(", "));
}
</script>"""


def graphics():
    """Harmless drawings, by name."""
    wordmark = Image.new("RGBA", (900, 90))
    ImageDraw.Draw(wordmark).text((10, 0), "A wide wordmark", "navy", font_size=80)
    frames = [Image.new("RGB", (64, 64), "white") for _ in range(30)]
    for index, frame in enumerate(frames):
        ImageDraw.Draw(frame).arc((8, 8, 56, 56), 12 * index, 12 * index + 90, "purple", 8)
    spinner = encoded(frames[0], "GIF", save_all=True, append_images=frames[1:], duration=600_000)
    turning = '<animate attributeName="r" values="30;10" begin="600s" dur="1s"/>'
    return {
        "wordmark": (encoded(wordmark, "PNG"), "image/png"),
        "GIF spinner": (spinner, "image/gif"),
        "SVG logo": (SVG.format(SHAPES.format("")).encode(), "image/svg+xml"),
        "SVG spinner": (SVG.format(SHAPES.format(turning)).encode(), "image/svg+xml"),
    }


def sheet(pictures, columns, gutter):
    rows = -(-len(pictures) // columns)
    paper = Image.new("RGB", (columns * (240 + gutter), rows * (160 + gutter)), "white")
    for index, picture in enumerate(pictures):
        row, column = divmod(index, columns)
        paper.paste(picture.resize((240, 160)), (column * (240 + gutter), row * (160 + gutter)))
    return encoded(paper, quality=90)


class Site:
    def __init__(self, origin, samples):
        self._origin, self._figures = origin, {}
        self._photos = {
            subject: Image.open(samples[name]).convert("RGB")
            for subject, name in [("cat", "chelsea"), ("rocket", "rocket")]
        }
        astronaut = Image.open(samples["astronaut"]).convert("RGB")
        self._others = [astronaut.rotate(angle) for angle in range(0, 360, 18)]
        self._urls, self._in_script, self._events, self._css = {}, {}, [], ""
        self.archive, self.drawing = not_an_image(300_000), b"  0\nSECTION\n  2\nHEADER\n" * 999
        for name, file in graphics().items():
            self._add_image(name, origin.offer(*file))
        for subject in self._photos:
            self._add_files(subject)
            self._add_data_urls(subject)
        self._urls["zip"] = origin.offer(self.archive, "application/zip")
        self.downloads = {
            "zip": self._urls["zip"],
            "dxf": origin.offer(self.drawing, "image/vnd.dxf"),
            "cat": origin.offer(
                encoded(self._photos["cat"]), "image/jpeg", Content_Disposition="attachment"
            ),
        }
        self._figures |= {name: f'<div id="{name}"></div>' for name in ("events", "ranges")}

    def load(self, page):
        """The event stream stays open until all that it brought is on the page."""
        events = SimpleQueue()
        for event in [*self._events, ["events", "1"]]:
            events.put(f"data: {json.dumps(event)}\n\n".encode())
        urls = {**self._urls, "events": self._origin.offer(events, "text/event-stream")}
        script = json.dumps(self._in_script).replace("/", "\\/").replace("=", "\\x3d")
        text = (
            STYLE
            + f'<link rel=stylesheet href="{self._origin.offer(self._css.encode(), "text/css")}">'
        )
        text += "".join(f"<figure>{tag}<p>{name}</figure>" for name, tag in self._figures.items())
        text += f"<script>const inScript = {script}</script>{SCRIPT}"
        packed = gzip.compress(text.encode())
        page.goto(self._origin.offer(packed, "text/html", Content_Encoding="gzip"), timeout=120_000)
        page.evaluate("run", urls)
        events.put(b"")
        boxes = page.evaluate(
            "[...document.querySelectorAll('figure > :first-child')]"
            ".map(each => each.getBoundingClientRect().toJSON())"
        )
        return dict(zip(self._figures, boxes, strict=True))

    def _add_files(self, subject):
        picture, others, offer = self._photos[subject], self._others, self._origin.offer
        self._urls["photo"] = offer(encoded(picture), "image/jpeg")
        self._add_image(f"photo {subject}", self._urls["photo"])
        self._add_image(f"SVG {subject}", offer(svg_of(encoded(picture)), "image/svg+xml"))
        comic = sheet([*others[:18], picture, *others[18:]], 1, 10)
        self._add_image(f"comic {subject}", offer(comic, "image/jpeg"))
        collage = sheet([*others[:6], picture, *others[6:11]], 4, 6)
        self._add_image(f"collage {subject}", offer(collage, "image/jpeg"))

    def _add_data_urls(self, subject):
        thumbnail = encoded(self._photos[subject].resize((150, 100)))
        url = self._in_script[subject] = data_url(thumbnail).decode()
        self._add_image(f"inline {subject}", url)
        self._add_image(f"inline SVG {subject}", f"data:image/svg+xml,{quote(svg_of(thumbnail))}")
        self._css += f".{subject} {{ background: url({url}) }}"
        self._figures[f"CSS {subject}"] = f'<div class="{subject}"></div>'
        answer = json.dumps({"picture": url}).replace("=", "\\u003d").encode()
        self._urls[subject] = self._origin.offer(answer, "application/json")
        self._events.append([f"event {subject}", url])
        for way in ("script", "json", "event"):
            self._figures[f"{way} {subject}"] = f'<img id="{way} {subject}">'

    def _add_image(self, name, url):
        self._figures[name] = f'<img src="{url}">'


def test_every_cat_is_gone_and_all_else_is_as_without_the_proxy(
    gateway, origin, browser, samples, tmp_path
):
    site, size = Site(origin, samples), {"width": 1500, "height": 900}
    plain = browser.new_page(viewport=size)
    boxes = site.load(plain)
    direct = Image.open(io.BytesIO(plain.screenshot(path=tmp_path / "without.png")))
    with running_squid(gateway) as squid:
        proxy = {"server": f"http://127.0.0.1:{squid}", "bypass": "<-loopback>"}
        page = browser.new_page(viewport=size, proxy=proxy)
        assert site.load(page) == boxes
        filtered = Image.open(io.BytesIO(page.screenshot(path=tmp_path / "with.png")))
        for name, box in boxes.items():
            area = (box["left"] + 1, box["top"] + 1, box["right"] - 1, box["bottom"] - 1)
            before, after = direct.crop(area), filtered.crop(area)
            assert len(before.getcolors(2**24)) > 1, name
            if name.endswith("cat"):
                darkest = min(low for low, _ in after.getextrema())
                assert darkest > 120 > min(low for low, _ in before.getextrema()), name
            else:
                assert after.tobytes() == before.tobytes(), name

        for name, content in [("zip", site.archive), ("dxf", site.drawing)]:
            with page.expect_download() as download:
                page.evaluate("url => { location = url }", site.downloads[name])
            assert download.value.path().read_bytes() == content
        assert page.goto(site.downloads["cat"]).status == 403
