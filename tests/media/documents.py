"""Drawing PDFs. They are written byte by byte, so that PDFium does not read its own output."""

import io
import zlib

from PIL import Image

WIDTH, HEIGHT = 612, 792
_SENTENCE = "The committee met on Tuesday and approved the budget for the coming year."


class Document:
    """Content is PDF source, as `text`, `place` and `shapes` return it.

    All pages inherit one set of resources, in which object 7 is named /R7.
    """

    def __init__(self):
        self._objects = [b"", b"", b""]  # the catalogue, the page tree and the resources
        self._pages = []
        self._resources = {}
        self.font = self.resource("Font", "/Type/Font/Subtype/Type1/BaseFont/Helvetica")

    def add(self, entries, stream=None):
        """Return the number of a new dictionary, or of a stream."""
        if stream is None:
            self._objects.append(f"<<{entries}>>".encode("latin-1"))
        else:
            data = stream.encode("latin-1") if isinstance(stream, str) else stream
            head = f"<<{entries}/Length {len(data)}>>".encode("latin-1")
            self._objects.append(b"%b\nstream\n%b\nendstream" % (head, data))
        return len(self._objects)

    def resource(self, kind, entries, stream=None):
        number = self.add(entries, stream)
        self._resources.setdefault(kind, []).append(number)
        return number

    def picture(self, image, jpeg=False, entries=""):
        """`image` is a Pillow image or a path. Its alpha becomes a soft mask."""
        image = image if isinstance(image, Image.Image) else Image.open(image).convert("RGB")
        if image.mode == "RGBA":
            entries += f"/SMask {self.picture(image.getchannel('A'))} 0 R"
            image = image.convert("RGB")
        if jpeg:
            image.save(file := io.BytesIO(), "JPEG", quality=90)
        data = file.getvalue() if jpeg else zlib.compress(image.tobytes(), 1)
        colours = "Gray" if image.mode == "L" else image.mode
        entries += f"/ColorSpace/Device{colours}/Filter/{'DCT' if jpeg else 'Flate'}Decode"
        return self.encoded_picture(image.size, data, entries)

    def encoded_picture(self, size, data, entries):
        head = f"/Subtype/Image/Width {size[0]}/Height {size[1]}/BitsPerComponent 8"
        return self.resource("XObject", head + entries, data)

    def form(self, content, size=(WIDTH, HEIGHT), entries=""):
        head = f"/Subtype/Form/BBox[0 0 {size[0]} {size[1]}]/Resources 3 0 R"
        return self.resource("XObject", head + entries, content)

    def page(self, content="", entries=""):
        stream = self.add("/Filter/FlateDecode", zlib.compress(content.encode("latin-1")))
        self._pages.append(self.add(f"/Type/Page/Parent 2 0 R/Contents {stream} 0 R{entries}"))
        return self

    def text(self, heading="Minutes", lines=45):
        body = " ".join(f"({line + 1}. {_SENTENCE}) '" for line in range(lines))
        return f"BT /R{self.font} 11 Tf 14 TL 72 730 Td ({heading}) Tj {body} ET\n"

    def to_bytes(self, catalogue="", trailer=""):
        kids = " ".join(f"{page} 0 R" for page in self._pages)
        resources = "".join(
            f"/{kind}<<{''.join(f'/R{each} {each} 0 R' for each in numbers)}>>"
            for kind, numbers in self._resources.items()
        )
        self._objects[:3] = (
            f"<</Type/Catalog/Pages 2 0 R{catalogue}>>".encode(),
            f"<</Type/Pages/Kids[{kids}]/Count {len(self._pages)}"
            f"/MediaBox[0 0 {WIDTH} {HEIGHT}]/Resources 3 0 R>>".encode(),
            f"<<{resources}>>".encode(),
        )
        file, count = bytearray(b"%PDF-1.7\n"), len(self._objects) + 1
        table = f"xref\n0 {count}\n0000000000 65535 f \n"
        for number, body in enumerate(self._objects, 1):
            table += f"{len(file):010} 00000 n \n"
            file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
        table += f"trailer\n<</Size {count}/Root 1 0 R{trailer}>>\nstartxref\n{len(file)}\n%%EOF\n"
        return bytes(file + table.encode())


def place(picture, x=100, y=300, width=300, height=200):
    """From the bottom left corner of the page, in points."""
    return f"q {width} 0 0 {height} {x} {y} cm /R{picture} Do Q\n"


def shapes(image, x=100, y=300, width=300, height=200, across=90):
    """A picture traced as vector graphics: a small rectangle for each pixel."""
    down = round(across * height / width)
    pixels = image.convert("RGB").resize((across, down)).load()
    cells = (
        "{:.3f} {:.3f} {:.3f} rg ".format(*(level / 255 for level in pixels[column, row]))
        + f"{column} {down - 1 - row} 1 1 re f"
        for row in range(down)
        for column in range(across)
    )
    return f"q {width / across} 0 0 {height / down} {x} {y} cm {' '.join(cells)} Q\n"


def report(pages=40, pictures=None):
    """Pages of text. `pictures` maps page numbers to photos, which are shown an inch wide."""
    document = Document()
    for number in range(1, pages + 1):
        content = document.text(f"Page {number}")
        if photo := (pictures or {}).get(number):
            content += place(document.picture(photo, jpeg=True), 480, 400, 72, 48)
        document.page(content)
    return document.to_bytes()
