"""`POST /v1/moderate`: from a request's body to its answer."""

import asyncio
from http import HTTPStatus

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from tilegate.contract import PROFILE, TIMELINE
from tilegate.errors import ImageError, InputError, TilegateError
from tilegate.media import MEDIA_SNIFF_BYTES, is_media
from tilegate_gateway.budget import RequestBudget, check_size, overloaded
from tilegate_gateway.codings import decode, known_codings
from tilegate_gateway.content import media_type
from tilegate_gateway.gate import Gate
from tilegate_gateway.http.schema import status_of
from tilegate_gateway.multipart import Part, Splitter
from tilegate_gateway.query import parse_query, parse_switch
from tilegate_gateway.records import RequestContext

_MAX_PARTS = 64
_BODY_PATH = "-"
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}


async def moderate(gate: Gate, request: Request) -> JSONResponse:
    query = parse_query(request.scope["query_string"].decode(errors="replace"), PROFILE, TIMELINE)
    profile, timeline = query.get(PROFILE), parse_switch(query, TIMELINE)
    await gate.scorer.check_profile(profile)
    client = request.client.host if request.client else None
    context = RequestContext("http", client, profile, timeline=timeline)
    content_type = request.headers.get("content-type", "")
    with gate.budget() as budget:
        try:
            body = await _read(request, budget, gate.limits.body_bytes)
            is_form = media_type(content_type).startswith("multipart/")
            parts = _split(body, content_type) if is_form else []
            files = [bytes(part.data[:MEDIA_SNIFF_BYTES]) for part in parts] or [body]
            budget.is_for_media = any(map(is_media, files))
            if budget.is_for_media and budget.is_spent:
                raise overloaded()
        except TilegateError as error:
            gate.decide_unjudged(error, context)
            return failure(error)
        if parts:
            return await _moderate_parts(gate, parts, context)
        outcome = (await gate.decide(body, context)).outcome
    if isinstance(outcome, TilegateError):
        return failure(outcome)
    return JSONResponse({"path": _BODY_PATH, **outcome.to_dict()})


def failure(error: TilegateError, path: str = _BODY_PATH) -> JSONResponse:
    status = status_of(error)
    return JSONResponse({"path": path, **error.to_dict()}, status, _HEADERS.get(status))


async def _moderate_parts(gate: Gate, parts: list[Part], context: RequestContext) -> JSONResponse:
    """A bad image fails only its own entry, unless no image is good or the server is at fault."""
    decisions = await asyncio.gather(*(gate.decide(bytes(part.data), context) for part in parts))
    named = [(part.name, decision.outcome) for part, decision in zip(parts, decisions, strict=True)]
    errors = [(name, outcome) for name, outcome in named if isinstance(outcome, TilegateError)]
    for name, error in errors:
        if len(errors) == len(parts) or not isinstance(error, ImageError):
            return failure(error, name)
    return JSONResponse([{"path": name, **outcome.to_dict()} for name, outcome in named])


async def _read(request: Request, budget: RequestBudget, limit: int) -> bytes:
    check_size(int(request.headers.get("content-length", 0)), limit)
    body, stream = bytearray(), request.stream()
    try:
        while piece := await budget.receive(anext(stream, b"")):
            body += piece
            check_size(len(body), limit)
            budget.hold(len(body))
    except TimeoutError:
        raise InputError("the body came too slowly", "too_slow") from None
    except ClientDisconnect:
        raise InputError("the client hung up before the body ended") from None
    codings = known_codings(request.headers.get("content-encoding", ""))
    decoded = await decode(bytes(body), codings, limit)
    budget.hold(len(decoded))
    return decoded


def _split(body: bytes, content_type: str) -> list[Part]:
    splitter = Splitter(content_type, _MAX_PARTS)
    parts = splitter.feed(body)
    splitter.check_ended()
    if not parts:
        raise InputError("the multipart body has no parts", "empty")
    return parts
