"""A sandboxed program that reads a PDF, and sends the pictures and drawings of each page."""

from collections.abc import Iterator
from contextlib import closing
from typing import BinaryIO

import PIL.ImageFile  # noqa: F401 (Pillow imports it on first use, when no file can be opened)
import pypdfium2.raw as pdfium
from pypdfium2 import PdfDocument, PdfiumError

from tilegate.errors import ImageError
from tilegate.imaging.limits import check_frames
from tilegate.media import limits
from tilegate.media.messages import Gap, Message, Progress, pack_all
from tilegate.media.pdf_page import Page
from tilegate.media.pdf_pictures import PictureFinder

_REOPEN_AFTER_BYTES = 32 * 2**20
"""PDFium keeps the data of every picture that it has read, until the document is closed."""
_LOCKED = {
    pdfium.FPDF_ERR_PASSWORD: "the PDF needs a password",
    pdfium.FPDF_ERR_SECURITY: "the PDF is encrypted with a certificate or DRM",
}


def run(file: BinaryIO, format: str, seconds: float) -> Iterator[bytes]:
    return pack_all(_messages(file))


def _messages(file: BinaryIO) -> Iterator[Message]:
    """A page that fails does not keep the later ones from being judged."""
    document, finder = _open(file), PictureFinder()
    try:
        check_frames(count := len(document), limits.MAX_PAGES)
        if document.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
            yield Gap()  # some viewers draw the form in place of the pages
        damaged_pages, reopened_at = 0, 0
        for index in range(count):
            if finder.bytes_read - reopened_at > _REOPEN_AFTER_BYTES:
                document.close()
                document, reopened_at = _open(file), finder.bytes_read
            try:
                yield from _page_messages(document, index, finder)
            except PdfiumError:
                damaged_pages += 1
                yield Gap()
            yield Progress(index + 1, count)
    finally:
        document.close()
    if damaged_pages == count:
        raise ImageError("the PDF is damaged: no page of it opens", "damaged")
    if finder.refusal:
        yield finder.refusal


def _open(file: BinaryIO) -> PdfDocument:
    try:
        return PdfDocument(file)
    except PdfiumError as error:
        if error.err_code in _LOCKED:
            raise ImageError(_LOCKED[error.err_code], "encrypted") from error
        raise ImageError("the PDF is damaged or cut off", "damaged") from error


def _page_messages(document: PdfDocument, index: int, finder: PictureFinder) -> Iterator[Message]:
    with closing(Page(document, index)) as page:
        yield from finder.find(page)
        has_annotations = page.flatten_annotations()
        has_gaps = page.has_gaps
    if has_annotations:
        with closing(Page(document, index, annotations_only=True)) as page:
            yield from finder.find(page)
    if has_gaps or page.has_gaps:
        yield Gap()
