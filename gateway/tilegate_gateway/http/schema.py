"""The answers of `POST /v1/moderate`, for OpenAPI and for choosing a status."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Literal

from tilegate.decision.verdict import Verdict
from tilegate.errors import ImageError, InputError, TilegateError


@dataclass(frozen=True)
class Judged(Verdict):
    """A verdict. `path` is the part's file name, or `-` for a file sent as the body."""

    path: str


@dataclass(frozen=True)
class Failed:
    """There is no verdict. `reason` is a stable code."""

    path: str
    action: Literal["error"]
    reason: str
    message: str


@dataclass(frozen=True)
class Health:
    healthy: bool
    model: str | None


_FAILURES = {
    HTTPStatus.BAD_REQUEST: "The body is empty or damaged, or the query is wrong.",
    HTTPStatus.UNAUTHORIZED: "The API key is missing or wrong.",
    HTTPStatus.REQUEST_TIMEOUT: "The body came too slowly.",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "The body has too many bytes or parts.",
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE: "The body has no picture in a format that the server reads.",
    HTTPStatus.UNPROCESSABLE_ENTITY: "The file is damaged, encrypted, or past a limit on decoding.",
    HTTPStatus.INTERNAL_SERVER_ERROR: "The model failed.",
    HTTPStatus.SERVICE_UNAVAILABLE: "Triton is down, or it or the gateway is overloaded.",
    HTTPStatus.GATEWAY_TIMEOUT: "Triton did not answer in time.",
}
_STATUS_BY_REASON = {
    "empty": HTTPStatus.BAD_REQUEST,
    "bad_encoding": HTTPStatus.BAD_REQUEST,
    "unauthorized": HTTPStatus.UNAUTHORIZED,
    "too_slow": HTTPStatus.REQUEST_TIMEOUT,
    "too_many_bytes": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "too_many_parts": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "not_an_image": HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    "no_picture": HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    "unsupported": HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    "missing_extra": HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    "unavailable": HTTPStatus.SERVICE_UNAVAILABLE,
    "overloaded": HTTPStatus.SERVICE_UNAVAILABLE,
    "deadline": HTTPStatus.GATEWAY_TIMEOUT,
}
_STATUS_BY_KIND = {ImageError: HTTPStatus.UNPROCESSABLE_ENTITY, InputError: HTTPStatus.BAD_REQUEST}

RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "model": Judged | list[Judged | Failed],
        "description": "The verdict, whatever its action. For multipart, one entry for each part.",
    },
    **{int(status): {"model": Failed, "description": text} for status, text in _FAILURES.items()},
}

PARAMETERS = [
    {
        "name": "profile",
        "in": "query",
        "description": "A profile of the server's policy. By default, its top-level rules.",
        "schema": {"type": "string", "minLength": 1},
    },
    {
        "name": "timeline",
        "in": "query",
        "description": "Read a video or PDF to its end, and not only to its first block.",
        "schema": {"type": "boolean", "default": False},
    },
]

_FILE = {"type": "string", "format": "binary", "minLength": 1}
_FILES = {"type": "array", "items": _FILE, "minItems": 1}
REQUEST_BODY = {
    "required": True,
    "description": "One image, video or PDF, whatever its declared type, or a part for each.",
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"image": _FILES}, "required": ["image"]},
        },
    },
}


def status_of(error: TilegateError) -> HTTPStatus:
    by_kind = _STATUS_BY_KIND.get(type(error), HTTPStatus.INTERNAL_SERVER_ERROR)
    return _STATUS_BY_REASON.get(error.reason, by_kind)
