"""One page in PDFium: what is on it, and rendering a part of it.

Boxes are in points, from the top left corner of the page as a viewer shows it.
"""

from collections.abc import Iterator, Sequence
from ctypes import addressof, c_float, c_size_t, c_uint, create_string_buffer
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from math import hypot
from typing import Any

import pypdfium2.raw as pdfium
from PIL import Image
from pypdfium2 import PdfBitmap, PdfDocument, PdfiumError, PdfMatrix

from tilegate.coverage import Box
from tilegate.imaging.frames import Size
from tilegate.imaging.sampler import is_too_small
from tilegate.media.pdf_layout import intersection, sides

Handle = Any
"""A pointer to one of PDFium's objects. It is valid until its page is closed."""

_DEEPEST_FORM = 32
"""A little deeper than this, PDFium leaves a form's content out without an error."""
_LARGEST_LETTER_PT = 48
"""A glyph of a Type 3 font can hold any drawing or picture, so a larger one is not text."""
_THICKEST_RULE_PT, _SHORTEST_RULE_PT = 3, 12
_MOST_RULES = 1000
"""More thin lines than this may make up a picture."""
_PLAYERS = (
    pdfium.FPDF_ANNOT_MOVIE,
    pdfium.FPDF_ANNOT_SCREEN,
    pdfium.FPDF_ANNOT_RICHMEDIA,
    pdfium.FPDF_ANNOT_THREED,
)
"""Annotations in which a viewer plays a video or turns a model."""
_ORIENTATIONS = {
    (False, True, True): 1,
    (False, False, True): 2,
    (False, False, False): 3,
    (False, True, False): 4,
    (True, True, True): 5,
    (True, True, False): 6,
    (True, False, False): 7,
    (True, False, True): 8,
}
"""EXIF's, by whether rows are shown as columns, and whether rows and columns run forwards."""


@dataclass(frozen=True)
class Placement:
    """One use of an embedded picture."""

    handle: Handle
    size: Size
    matrix: PdfMatrix
    """From the picture's unit square to the page."""
    visible: Box
    """What the clipping paths and the page's edges leave of it."""

    @property
    def box(self) -> Box:
        box: Box = self.matrix.on_rect(0, 0, 1, 1)
        return box

    @property
    def shown_size(self) -> tuple[float, float]:
        """The length on the page of a row and of a column."""
        return hypot(self.matrix.a, self.matrix.b), hypot(self.matrix.c, self.matrix.d)

    @property
    def orientation(self) -> int:
        a, b, c, d, _, _ = self.matrix.get()
        is_transposed = abs(b * c) > abs(a * d)
        along_row, along_column = (b, -c) if is_transposed else (a, -d)
        return _ORIENTATIONS[is_transposed, along_row >= 0, along_column >= 0]

    @property
    def is_blended(self) -> bool:
        """Whether the page gives it a soft mask, an opacity or a blend mode."""
        return bool(pdfium.FPDFPageObj_HasTransparency(self.handle))

    @cached_property
    def stored_bytes(self) -> int:
        return int(pdfium.FPDFImageObj_GetImageDataRaw(self.handle, None, 0))

    @cached_property
    def key(self) -> tuple[bytes, Size, int]:
        """Recognises the picture without decoding it."""
        data = create_string_buffer(self.stored_bytes)
        pdfium.FPDFImageObj_GetImageDataRaw(self.handle, data, len(data))
        return sha256(data).digest(), self.size, self.orientation


class Page:
    """Its text is never rendered. Raises `PdfiumError` if the page is damaged."""

    def __init__(self, document: PdfDocument, index: int, annotations_only: bool = False) -> None:
        """`annotations_only` is for a page that is opened again after `flatten_annotations`."""
        self._document, self._page = document, document[index]
        self.number = index + 1
        self.box: Box = (0, 0, self._page.get_width(), self._page.get_height())
        self.placements: list[Placement] = []
        self.has_graphics = False
        """Whether it has more than text, rules and `placements`."""
        self.has_gaps = False
        """Whether a viewer may show something on it that cannot be rendered."""
        self._text: list[Handle] = []
        self._rules: list[Handle] = []
        self._type_3_fonts: dict[int, bool] = {}
        raw = self._page.raw
        objects = [
            pdfium.FPDFPage_GetObject(raw, at) for at in range(pdfium.FPDFPage_CountObjects(raw))
        ]
        if annotations_only:
            _set_active(objects[:-1], False)
            del objects[:-1]
        self._collect(objects, self._display_matrix(), self.box, 0)
        if len(self._rules) > _MOST_RULES:
            self.has_graphics, self._rules = True, []

    def close(self) -> None:
        self._page.close()

    def render(self, box: Box, size: Size, pictures: Sequence[Placement]) -> Image.Image:
        """`box` on white paper, with the graphics and only the given pictures."""
        return self._render(box, size, [*self._rules, *(each.handle for each in pictures)], 0)

    def render_graphics(self, size: Size) -> Image.Image:
        """The whole page without its rules and pictures, and without anti-aliasing."""
        return self._render(self.box, size, [], pdfium.FPDF_RENDER_NO_SMOOTHPATH)

    def _render(self, box: Box, size: Size, shown: list[Handle], flags: int) -> Image.Image:
        _set_active([*self._text, *self._rules, *(each.handle for each in self.placements)], False)
        _set_active(shown, True)
        self._text.clear()  # it stays hidden
        bitmap = PdfBitmap.new_native(*size, pdfium.FPDFBitmap_BGRx)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, *size)
        zoom = (pixels / points for pixels, points in zip(size, sides(box), strict=True))
        matrix = PdfMatrix().translate(-box[0], -box[1]).scale(*zoom)
        clip = pdfium.FS_RECTF(0, 0, *size)
        pdfium.FPDF_RenderPageBitmapWithMatrix(bitmap, self._page, matrix.to_raw(), clip, flags)
        return Image.frombytes("RGB", size, bitmap.buffer, "raw", "BGRX", bitmap.stride)

    def decode(self, placement: Placement, size: Size) -> Image.Image | None:
        """RGBA: the whole picture as it is stored, with its mask. None if it is damaged.

        This moves the picture and changes its opacity, so `render` it first.
        """
        handle = placement.handle
        pdfium.FPDFPageObj_SetMatrix(handle, PdfMatrix().scale(*size).to_raw())
        if placement.is_blended:
            _make_opaque(handle)
        raw = pdfium.FPDFImageObj_GetRenderedBitmap(self._document, self._page, handle)
        if raw:
            image: Image.Image = PdfBitmap.from_raw(raw).to_pil()
            if image.getbbox() or _is_decodable(handle):  # a damaged one renders as transparent
                return image
        return None

    def flatten_annotations(self) -> bool:
        """Add annotations and form fields to the page's content, as one form. False if none."""
        count = pdfium.FPDFPage_GetAnnotCount(self._page)
        if not sum(self._reveal_annotation(index) for index in range(count)):
            return False
        # Rendering, even outside the bitmap, gives an appearance to annotations that lack one.
        bitmap = PdfBitmap.new_native(1, 1, pdfium.FPDFBitmap_BGRx)
        pdfium.FPDF_RenderPageBitmap(bitmap, self._page, 2, 2, 1, 1, 0, pdfium.FPDF_ANNOT)
        result = pdfium.FPDFPage_Flatten(self._page, pdfium.FLAT_NORMALDISPLAY)
        if result == pdfium.FLATTEN_FAIL:
            raise PdfiumError("the annotations cannot be flattened")
        return bool(result == pdfium.FLATTEN_SUCCESS)

    def _reveal_annotation(self, index: int) -> bool:
        """Clear the flags that hide it, as a script could. Return whether it draws anything."""
        annotation = pdfium.FPDFPage_GetAnnot(self._page, index)
        pdfium.FPDFAnnot_SetFlags(annotation, pdfium.FPDF_ANNOT_FLAG_NONE)
        kind = pdfium.FPDFAnnot_GetSubtype(annotation)
        self.has_gaps |= kind in _PLAYERS
        draws = kind != pdfium.FPDF_ANNOT_LINK or pdfium.FPDFAnnot_HasKey(annotation, b"AP")
        pdfium.FPDFPage_CloseAnnot(annotation)
        return bool(draws)

    def _display_matrix(self) -> PdfMatrix:
        turned = PdfMatrix().rotate(self._page.get_rotation()).scale(1, -1)
        left, top, _, _ = turned.on_rect(*self._page.get_bbox())
        return turned.translate(-left, -top)

    def _collect(self, objects: list[Handle], matrix: PdfMatrix, clip: Box, depth: int) -> None:
        for handle in objects:
            kind = pdfium.FPDFPageObj_GetType(handle)
            if kind == pdfium.FPDF_PAGEOBJ_TEXT and not self._is_drawn_glyph(handle, matrix):
                self._text.append(handle)
            elif kind == pdfium.FPDF_PAGEOBJ_FORM:
                self.has_gaps |= depth >= _DEEPEST_FORM
                count = pdfium.FPDFFormObj_CountObjects(handle)
                inside = [pdfium.FPDFFormObj_GetObject(handle, at) for at in range(count)]
                inner = _matrix(handle).multiply(matrix)
                self._collect(inside, inner, _clipped(clip, handle, matrix), depth + 1)
            elif kind == pdfium.FPDF_PAGEOBJ_IMAGE and not is_too_small(size := _size(handle)):
                placed = _matrix(handle).multiply(matrix)
                visible = intersection(placed.on_rect(0, 0, 1, 1), _clipped(clip, handle, matrix))
                self.placements.append(Placement(handle, size, placed, visible))
            elif kind == pdfium.FPDF_PAGEOBJ_PATH and _is_rule(handle, matrix):
                self._rules.append(handle)
            else:  # also tiny pictures, which draw rules, or together make up a larger one
                self.has_graphics = True

    def _is_drawn_glyph(self, text: Handle, matrix: PdfMatrix) -> bool:
        font = pdfium.FPDFTextObj_GetFont(text)
        if (address := addressof(font.contents)) not in self._type_3_fonts:
            pdfium.FPDFFont_GetFontData(font, None, 0, program_bytes := c_size_t())
            self._type_3_fonts[address] = not program_bytes.value
        return self._type_3_fonts[address] and min(_extent(text, matrix)) > _LARGEST_LETTER_PT


def _is_rule(path: Handle, matrix: PdfMatrix) -> bool:
    thickness, length = sorted(_extent(path, matrix))
    return thickness <= _THICKEST_RULE_PT and length >= _SHORTEST_RULE_PT


def _extent(handle: Handle, matrix: PdfMatrix) -> tuple[float, float]:
    pdfium.FPDFPageObj_GetBounds(handle, *(edges := [c_float() for _ in range(4)]))
    return sides(matrix.on_rect(*(edge.value for edge in edges)))


def _make_opaque(picture: Handle) -> None:
    colour = [c_uint() for _ in "RGBA"]
    pdfium.FPDFPageObj_GetFillColor(picture, *colour)  # only a stencil has one
    pdfium.FPDFPageObj_SetFillColor(picture, *colour[:3], 255)


def _is_decodable(picture: Handle) -> bool:
    if bitmap := pdfium.FPDFImageObj_GetBitmap(picture):
        pdfium.FPDFBitmap_Destroy(bitmap)
    return bool(bitmap)


def _set_active(objects: list[Handle], is_active: bool) -> None:
    for handle in objects:
        pdfium.FPDFPageObj_SetIsActive(handle, is_active)


def _matrix(handle: Handle) -> PdfMatrix:
    pdfium.FPDFPageObj_GetMatrix(handle, matrix := pdfium.FS_MATRIX())
    return PdfMatrix.from_raw(matrix)


def _size(picture: Handle) -> Size:
    pdfium.FPDFImageObj_GetImagePixelSize(picture, width := c_uint(), height := c_uint())
    return width.value, height.value


def _clipped(box: Box, handle: Handle, matrix: PdfMatrix) -> Box:
    """The part of `box` within the bounds of each of the object's clipping paths."""
    clip = pdfium.FPDFPageObj_GetClipPath(handle)
    for path in range(pdfium.FPDFClipPath_CountPaths(clip)):
        if points := list(_points(clip, path)):
            xs, ys = zip(*points, strict=True)
            box = intersection(box, matrix.on_rect(min(xs), min(ys), max(xs), max(ys)))
    return box


def _points(clip: Handle, path: int) -> Iterator[tuple[float, float]]:
    x, y = c_float(), c_float()
    for index in range(pdfium.FPDFClipPath_CountPathSegments(clip, path)):
        pdfium.FPDFPathSegment_GetPoint(pdfium.FPDFClipPath_GetPathSegment(clip, path, index), x, y)
        yield x.value, y.value
