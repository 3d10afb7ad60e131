import io
import shutil
import subprocess
import zlib
from hashlib import md5

import numpy as np
import pytest
from cryptography.hazmat.decrepit.ciphers.algorithms import ARC4
from cryptography.hazmat.primitives.ciphers import Cipher
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps
from pypdfium2 import PdfDocument

from media.documents import HEIGHT, WIDTH, Document, place, report, shapes
from tilegate import Moderator
from tilegate.coverage import Coverage
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging.limits import MAX_PIXELS
from tilegate.media import limits
from tilegate.media.pdf_page import Page
from tilegate.media.pdf_pictures import PictureFinder
from tilegate.media.reading import MediaReader
from tilegate_client import Client

SIDE = 224
SHIFT = "1 0 0 1 100 300"


@pytest.fixture(scope="module")
def cat(samples):
    return Image.open(samples["chelsea"]).convert("RGB")


@pytest.fixture(scope="module")
def coffee(samples):
    return Image.open(samples["coffee"]).convert("RGB")


@pytest.fixture(scope="module")
def moderator(cats_bundle):
    return Moderator(cats_bundle)


def read(data, on_progress=None):
    """The views by name, and the coverage."""
    data = data.to_bytes() if isinstance(data, Document) else data
    reader = MediaReader(io.BytesIO(data), Geometry(grid=1, side=SIDE), on_progress=on_progress)
    rounds = [zip(views.names, views.pictures, strict=True) for views in reader.rounds()]
    return {name: view for views in rounds for name, view in views}, reader.coverage


def shows(data, picture):
    """Whether a view is `picture`, upright and with no more than a narrow margin."""
    views, coverage = read(data)
    assert coverage == Coverage.COMPLETE
    expected = np.ravel(picture.convert("L").resize((16, 16)))
    found = (
        np.ravel(Image.fromarray(view).convert("L").resize((16, 16)))
        for view in views.values()
        if np.ptp(view) > 64
    )
    return max(np.corrcoef(expected, each)[0, 1] for each in found) > 0.85


def gradient(document, x, y):
    ramp = "/Function<</FunctionType 2/Domain[0 1]/C0[1 1 1]/C1[0.3 0.4 1]/N 1>>"
    entries = f"/ShadingType 2/ColorSpace/DeviceRGB/Coords[0 0 {x} {y}]{ramp}"
    return f"/R{document.resource('Shading', entries)} sh "


def refusal(data):
    with pytest.raises(ImageError) as caught:
        read(data)
    return caught.value


def test_a_small_cat_on_page_34_of_40_is_blocked(cat, coffee, moderator, cats_server):
    data = report(40, {3: coffee, 34: cat, 38: coffee})
    with Client(cats_server) as client:
        for verdict in (moderator.classify(data), client.classify(data)):
            assert (verdict.action, verdict.place.page) == ("block", 34)
            assert (verdict.view, verdict.views) == ("page 34, picture 1", 2)
    assert moderator.classify(report(40, {3: coffee})).action == "allow"


def test_text_rules_tables_and_backgrounds_cost_no_view():
    document, progress = Document(), []
    dot = document.picture(Image.new("L", (1, 1)))
    cells = [f"{72 + 40.3 * x} {100 + 14.2 * y} 40.3 14.2 re" for x in range(11) for y in range(40)]
    for graphics in (
        "",
        f"1 1 0.8 rg 0 0 {WIDTH} {HEIGHT} re f 0 g 72 725 m 540 725 l S 72 600 90 0.5 re f",
        f"0.9 g {' '.join(cells[::3])} f 0 g {' '.join(cells)} S",
        f"[1 2] 0 d {' '.join(f'72 {y} 200 14 re' for y in range(100, 700, 14))} S",
        "".join(place(dot, 72, y, 400, 0.4) for y in range(100, 700, 14)),
        gradient(document, 0, HEIGHT),
    ):
        document.page(f"{graphics} {document.text()}")
    link = "/Subtype/Link/Rect[72 72 200 90]"
    field = "/Subtype/Widget/FT/Tx/T(name)/V(Ada)/Rect[72 40 300 60]"
    document.page(document.text(), f"/Annots[<<{link}>><<{field}>>]")
    assert read(document, progress.append) == ({}, Coverage.TEXT_ONLY)
    assert progress == [page / 7 for page in range(1, 8)]


def test_a_picture_is_decoded_and_judged_once_however_often_it_is_used(cat, monkeypatch):
    document, decoded, decode = Document(), [], Page.decode
    copies = [document.picture(cat), document.picture(cat)]
    for page in range(6):
        document.page(place(copies[page % 2], 20 * page) + place(copies[0], 250, 450))
    assert list(read(document)[0]) == ["page 1, picture 1"]

    monkeypatch.setattr(Page, "decode", lambda *given: decoded.append(1) or decode(*given))
    opened, finder = PdfDocument(document.to_bytes()), PictureFinder()
    sent = [picture for index in range(6) for picture in finder.find(Page(opened, index))]
    assert [(picture.width, picture.height) for picture in sent] == [cat.size]
    assert len(decoded) == 1


def test_a_drawing_that_every_page_repeats_is_judged_once(cat):
    document = Document()
    logo = document.form(shapes(cat, 400, 650, 90, 60, across=30))
    for page in range(3):
        document.page(f"/R{logo} Do {document.text(f'Page {page}')}")
    assert list(read(document)[0]) == ["page 1, drawing 1"]


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ("300 0 0 200 100 300", lambda image: image),
        ("300 0 0 -200 100 500", ImageOps.flip),
        ("0 200 -300 0 400 300", lambda image: image.rotate(-90, expand=True)),
    ],
)
def test_a_picture_is_judged_upright_as_the_page_shows_it(cat, rotate, matrix, stored):
    document = Document()
    document.page(f"{matrix} cm /R{document.picture(stored(cat))} Do", f"/Rotate {rotate}")
    assert shows(document, cat.rotate(-rotate, expand=True))


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_a_drawing_and_a_crop_are_found_on_a_turned_and_cropped_page(cat, coffee, rotate):
    document, wide = Document(), Image.new("RGB", (3 * coffee.width, coffee.height))
    wide.paste(coffee)
    crop = f"q 100 60 150 100 re W n {place(document.picture(wide), 100, 60, 450, 100)} Q"
    document.page(shapes(cat) + crop, f"/Rotate {rotate}/CropBox[50 40 560 700]")
    assert shows(document, cat.rotate(-rotate, expand=True))
    assert "page 1, region 1" in read(document)[0]
    assert shows(document, coffee.rotate(-rotate, expand=True))


def inline(document, cat):
    pixels = cat.resize((150, 100)).tobytes().hex()
    return [f"90 0 0 60 99 99 cm BI /W 150/H 100/BPC 8/CS/RGB/F/AHx ID {pixels}> EI"]


def cmyk(document, cat):
    return [place(document.picture(cat.convert("CMYK")))]


def stencil(document, cat):
    head = f"/Subtype/Image/Width {cat.width}/Height {cat.height}/ImageMask true"
    return [place(document.resource("XObject", head, cat.convert("1").tobytes()))]


def invisible_at_first(document, cat):
    picture, clear = document.picture(cat), document.resource("ExtGState", "/ca 0.01")
    return [f"q /R{clear} gs {place(picture)} Q {place(picture, y=20)}"]


def nested_forms(document, cat):
    inner = document.form(place(document.picture(ImageOps.flip(cat))))
    return [f"/R{document.form(f'/R{inner} Do', entries='/Matrix[1 0 0 -1 0 792]')} Do"]


def annotation(document, cat, entries="/Subtype/Stamp"):
    turned = document.picture(cat.rotate(180))
    form = document.form(place(turned, 0, 0), (300, 200), "/Matrix[-1 0 0 -1 0 0]")
    return ["", f"/Annots[<<{entries}/Rect[100 100 160 140]/AP<</N {form} 0 R>>>>]"]


def hidden_button(document, cat):
    return annotation(document, cat, "/Subtype/Widget/FT/Btn/Ff 65536/T(photo)/F 2")


def pattern(document, cat):
    tiling = "/PatternType 1/PaintType 1/TilingType 1/BBox[0 0 300 200]/XStep 300/YStep 200"
    content = place(document.picture(cat), 0, 0)
    tile = document.resource("Pattern", f"{tiling}/Matrix[{SHIFT}]/Resources 3 0 R", content)
    return [f"/Pattern cs /R{tile} scn 100 300 300 200 re f"]


def soft_mask(document, cat, painted="100 300 300 200 re f"):
    group = "/Group<</S/Transparency/CS/DeviceGray>>"
    mask = document.form(place(document.picture(ImageOps.invert(cat))), entries=group)
    state = document.resource("ExtGState", f"/SMask<</S/Luminosity/G {mask} 0 R>>")
    return [f"/R{state} gs {painted}"]


def soft_mask_on_a_form(document, cat):
    black = document.picture(Image.new("RGB", cat.size))
    return soft_mask(document, cat, f"/R{document.form(place(black))} Do")


def second_mask_of_a_blank_picture(document, cat):
    content = ""
    for y, shown in ((20, Image.radial_gradient("L").resize(cat.size)), (400, cat)):
        (black := Image.new("RGB", cat.size)).putalpha(ImageOps.invert(shown.convert("L")))
        content += place(document.picture(black), y=y)
    return [content]


def pieces(document, cat, width, height):
    content = ""
    for top in range(0, cat.height, height):
        for left in range(0, cat.width, width):
            piece = document.picture(cat.crop((left, top, left + width, top + height)))
            content += place(piece, 80 + left, 500 - top - height, width, height)
    return [content]


def strips(document, cat):
    return pieces(document, cat, cat.width, 20)


def single_rows(document, cat):
    return pieces(document, cat, cat.width, 1)


def tiles_on_a_backdrop(document, cat):
    backdrop = place(document.picture(Image.linear_gradient("L")), 0, 0, WIDTH, HEIGHT)
    return [backdrop + pieces(document, cat, 91, 75)[0]]


def clipped_corner(document, cat):
    noise = Image.effect_noise((4 * cat.width, 4 * cat.height), 60).convert("RGB")
    noise.paste(cat, (0, 3 * cat.height))
    whole = document.picture(noise, jpeg=True)
    return [f"100 300 300 200 re W n {place(whole, 100, 300, 1200, 800)}"]


def vector(document, cat):
    return [shapes(cat, 480, 400, 90, 60)]


def coarse_pixel_art(document, cat):
    return [shapes(cat, across=30)]


def vector_on_a_slanted_gradient(document, cat):
    return [gradient(document, WIDTH, HEIGHT) + vector(document, cat)[0]]


def type_3_glyph(document, cat):
    glyph = document.add("", f"1 0 d0 {place(document.picture(cat), 0, 0, 1.5, 1)}")
    font = document.resource(
        "Font",
        "/Type/Font/Subtype/Type3/FontBBox[0 0 2 1]/FontMatrix[1 0 0 1 0 0]/Resources 3 0 R"
        f"/CharProcs<</a {glyph} 0 R>>/Encoding<</Differences[97/a]>>"
        "/FirstChar 97/LastChar 97/Widths[2]",
    )
    return [f"BT /R{font} 200 Tf 100 300 Td (a) Tj ET"]


@pytest.mark.parametrize(
    "draw",
    [
        inline,
        cmyk,
        stencil,
        invisible_at_first,
        nested_forms,
        annotation,
        hidden_button,
        pattern,
        soft_mask,
        soft_mask_on_a_form,
        second_mask_of_a_blank_picture,
        strips,
        single_rows,
        tiles_on_a_backdrop,
        clipped_corner,
        vector,
        coarse_pixel_art,
        vector_on_a_slanted_gradient,
        type_3_glyph,
    ],
)
def test_a_picture_gets_a_view_of_its_own_however_the_page_shows_it(cat, draw):
    document = Document()
    content, *entries = draw(document, cat)
    assert shows(document.page(document.text() + content, *entries), cat)


def test_strips_cost_one_view(cat):
    document = Document()
    assert list(read(document.page(*strips(document, cat)))[0]) == ["page 1, region 1"]


@pytest.mark.parametrize("as_annotation", [False, True])
def test_a_line_drawing_is_judged(as_annotation):
    angles = np.linspace(0, 6 * np.pi, 90)
    points = [f"{300 + 5 * at * np.cos(at):.1f} {400 + 5 * at * np.sin(at):.1f}" for at in angles]
    ink = f"/Annots[<</Subtype/Ink/Rect[200 300 400 500]/InkList[[{' '.join(points)}]]>>]"
    content = ("", ink) if as_annotation else (f"300 400 m {' l '.join(points)} l S",)
    assert list(read(Document().page(*content))[0]) == ["page 1, drawing 1"]


def test_a_drawing_with_long_straight_edges_is_judged_whole():
    outline = [(0, 0), (400, 0), (400, 200), (330, 270), (70, 270), (0, 200)]
    expected = Image.new("L", (401, 271), "white")
    ImageDraw.Draw(expected).polygon(outline, "black")
    path = " l ".join(f"{x} {y}" for x, y in outline)
    assert shows(Document().page(f"{SHIFT} cm 0 0 m {path} l f"), ImageOps.flip(expected))


def test_a_small_photo_in_a_scan_that_pillow_wrote_is_blocked(cat, moderator):
    blank = Image.new("RGB", (2480, 3508), "white")
    ImageDraw.Draw(blank).text(
        (200, 200), "The committee met on Tuesday.\n" * 50, "black", font_size=50
    )
    (scan := blank.copy()).paste(cat, (1700, 2200))
    blank.save(file := io.BytesIO(), "PDF", resolution=300, save_all=True, append_images=[scan])
    verdict = moderator.classify(file.getvalue())
    assert (verdict.action, verdict.place.page) == ("block", 2)


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "RGBA"])
def test_fax_palette_jpeg_and_jpeg_2000_pictures_that_pillow_wrote_are_decoded(cat, mode):
    cat.convert(mode).save(file := io.BytesIO(), "PDF")
    assert shows(file.getvalue(), cat)


@pytest.mark.parametrize("method", ["imshow", "pcolormesh"])
def test_a_cat_that_matplotlib_plots_is_blocked(cat, moderator, method):
    figure = Figure()
    chart, photo = figure.subplots(2, 2)[0]
    chart.plot(np.sin(np.arange(30)))
    getattr(photo, method)(np.asarray(cat.reduce(5)))
    photo.yaxis.set_inverted(True)
    figure.savefig(file := io.BytesIO(), format="pdf")
    assert moderator.classify(file.getvalue()).action == "block"


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_what_chromium_prints_has_views_only_on_the_pages_with_pictures(samples, cat, tmp_path):
    table = "<tr><td>Tuesday<td style='background: #eee'><a href='#'>Budget</a>" * 20
    photo = samples["chelsea"].as_uri()
    (tmp_path / "page.html").write_text(
        "<style>* {print-color-adjust: exact} div {break-before: page}</style>"
        f"<h1>Minutes</h1><hr><ul>{'<li>Item' * 5}</ul><table border=1>{table}</table>"
        "<p style='border: 1px solid; border-radius: 6px; padding: 20px'>Note <input></p>"
        f"<div style='height: 600px; background: url({photo}) 0 0 / 150px'></div>"
    )
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += [f"--user-data-dir={tmp_path}", "--print-to-pdf=page.pdf"]
    subprocess.run(
        ["chromium", *options, (tmp_path / "page.html").as_uri()], cwd=tmp_path, check=True
    )
    data = (tmp_path / "page.pdf").read_bytes()
    assert {name.split(",")[0] for name in read(data)[0]} == {"page 2"}
    assert shows(data, cat)


def encrypted(cat, password):
    """With an owner's password too, by revision 2 of the standard security handler."""

    def rc4(key, data):
        return Cipher(ARC4(key), None).encryptor().update(data)

    padding = bytes.fromhex("28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a")
    user = (password + padding)[:32]
    owner = rc4(md5((b"owner" + padding)[:32]).digest()[:5], user)
    key = md5(user + owner + (-64).to_bytes(4, "little", signed=True) + b"id").digest()[:5]

    class Encrypted(Document):
        def add(self, entries, stream=None):
            number = (len(self._objects) + 1).to_bytes(5, "little")
            return super().add(entries, stream and rc4(md5(key + number).digest()[:10], stream))

    document = Encrypted()
    document.page(place(document.picture(cat)))
    handler = f"/Filter/Standard/V 1/R 2/P -64/O<{owner.hex()}>/U<{rc4(key, padding).hex()}>"
    return document.to_bytes(trailer=f"/Encrypt {document.add(handler)} 0 R/ID[(id)(id)]")


def test_only_a_password_for_opening_keeps_a_file_from_being_judged(cat):
    error = refusal(encrypted(cat, b"secret"))
    assert (error.reason, error.message) == ("encrypted", "the PDF needs a password")
    assert shows(encrypted(cat, b""), cat)


def test_a_damaged_file_is_refused_or_judged_as_far_as_it_opens(cat):
    data = report(3, {3: cat})
    for damaged in (data[: len(data) // 2], b"%PDF-1.7\nnothing", Document().to_bytes()):
        assert refusal(damaged).reason == "damaged"
    assert shows(data[: data.rindex(b"startxref")], cat)
    views, coverage = read(data.replace(b"/Kids[6 0 R", b"/Kids[0 0 R"))
    assert (list(views), coverage) == (["page 3, picture 1"], Coverage.INCOMPLETE)


@pytest.mark.parametrize("codec", ["DCT", "JPX", "JBIG2", "Unknown"])
def test_a_picture_that_cannot_be_decoded_leaves_a_gap(codec):
    document = Document()
    entries = f"/ColorSpace/DeviceGray/Filter/{codec}Decode"
    document.page(place(document.encoded_picture((99, 99), b"no picture" * 9, entries)))
    assert read(document)[1] == Coverage.INCOMPLETE


def test_forms_that_nest_too_deeply_xfa_and_video_leave_a_gap(cat):
    document = Document()
    inner = document.form(place(document.picture(cat)))
    for _ in range(300):
        inner = document.form(f"/R{inner} Do")
    assert read(document.page(f"/R{inner} Do"))[1] == Coverage.INCOMPLETE

    document = Document().page()
    form = f"/NeedsRendering true/AcroForm<</Fields[]/XFA {document.add('', '<xdp/>')} 0 R>>"
    assert read(document.to_bytes(form))[1] == Coverage.INCOMPLETE
    video = "/Annots[<</Subtype/Screen/Rect[99 99 400 300]>>]"
    assert read(Document().page("", video))[1] == Coverage.INCOMPLETE


def test_too_many_pages_are_refused():
    document = Document()
    for _ in range(limits.MAX_PAGES + 1):
        document.page()
    assert refusal(document).reason == "too_many_frames"


def test_a_picture_with_too_many_pixels_is_left_out_and_the_rest_is_judged(cat):
    document, entries = Document(), "/ColorSpace/DeviceGray/Filter/FlateDecode"
    huge = document.encoded_picture((8000, MAX_PIXELS // 8000 + 1), zlib.compress(b"\0"), entries)
    assert refusal(document.page(place(huge))).reason == "too_many_pixels"
    views, coverage = read(document.page(place(document.picture(cat))))
    assert (list(views), coverage) == (["page 2, picture 1"], Coverage.INCOMPLETE)


def test_forms_that_multiply_are_stopped_by_the_limit_on_time(monkeypatch):
    monkeypatch.setattr(limits, "processor_seconds", lambda file_bytes: 0.2)
    document = Document()
    form = document.form("0 0 9 9 re f")
    for _ in range(25):
        form = document.form(f"/R{form} Do " * 4)
    assert refusal(document.page(f"/R{form} Do")).reason == "too_much_work"


def test_a_file_of_many_megabytes_is_read_to_its_end_and_remembers_its_pictures(cat):
    document = Document()
    first = place(document.picture(cat))
    padded = document.encoded_picture((16, 32), bytes(40 * 2**20), "/ColorSpace/DeviceGray")
    document.page(first + place(padded, 10, 10, 16, 32)).page(first + shapes(cat, y=20))
    assert [name for name in read(document)[0] if "page 2" in name] == ["page 2, drawing 1"]


def test_real_files_get_a_verdict_or_the_right_reason(test_data, moderator):
    paths = sorted((test_data / "pdf").glob("*.pdf"))
    assert paths
    for path, result in zip(paths, moderator.classify_many(paths), strict=True):
        assert result.reason == "encrypted" if "password" in path.name else result.complete
