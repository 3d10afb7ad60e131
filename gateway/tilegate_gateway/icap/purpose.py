"""What a browser will do with a response, as far as the headers show.

Browsers send `Sec-Fetch-*` only over HTTPS and to loopback, so `Accept` stands in for them.
"""

from urllib.parse import unquote

from python_multipart.multipart import parse_options_header

from tilegate_gateway.content import Label, media_type
from tilegate_gateway.icap.parser import Request

_SAVED_FORMATS = ("TIFF", "HEIC")  # only Safari shows these
_SAVED_TEXT_TYPES = ("text/csv", "text/tab-separated-values", "text/calendar", "text/vcard")
_SUBRESOURCE_MODES = ("cors", "no-cors", "same-origin")


def response_label(request: Request) -> Label:
    asked, answer = request.http_request, request.http_response
    _, options = parse_options_header(answer.get("content-disposition"))
    name = options.get(b"filename", b"").decode("latin-1")
    is_for_img = asked.get("sec-fetch-dest") == "image" or asked.get("accept").startswith("image/")
    path = unquote(asked.subject.partition("?")[0])
    return Label(media_type(answer.get("content-type")), name or path, is_for_img)


def is_saved_image(request: Request, label: Label, image_format: str | None) -> bool:
    """Whether a replacement would be saved under the image's name, and not shown."""
    if label.is_for_img:
        return False
    if _is_marked_as_file(request) or image_format in _SAVED_FORMATS:
        return True
    asked = request.http_request
    is_navigation = asked.get("sec-fetch-mode") == "navigate" or "text/html" in asked.get("accept")
    return is_navigation and not label.says_image


def is_saved_text(request: Request, label: Label) -> bool:
    """Whether text is a file for the user to keep, and not a part of a page."""
    if request.http_response.subject == "206":
        return True
    # Some sites mark the answers to their scripts as attachments, to keep them from being opened.
    if request.http_request.get("sec-fetch-mode") in _SUBRESOURCE_MODES:
        return False
    is_shown = label.says_text and label.media_type not in _SAVED_TEXT_TYPES
    return _is_marked_as_file(request) or not (is_shown or not label.media_type)


def _is_marked_as_file(request: Request) -> bool:
    """By the server, or by a link's `download`, the one case in which Chromium has no `Accept`."""
    asked = request.http_request
    return (
        request.http_response.get("content-disposition").lower().startswith("attachment")
        or (asked.get("sec-fetch-mode"), asked.get("sec-fetch-dest")) == ("navigate", "empty")
        or ("Chrome/" in asked.get("user-agent") and not asked.get("accept"))
    )
