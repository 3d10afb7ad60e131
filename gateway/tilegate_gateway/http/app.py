"""The routes."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from importlib import metadata, resources
from typing import Annotated

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tilegate.errors import InputError
from tilegate_gateway.gate import Gate
from tilegate_gateway.http import moderation, schema

_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}


def make_app(gate: Gate, api_key: str | None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from other hosts.
    app = FastAPI(
        title="tilegate", version=metadata.version("tilegate"), docs_url=None, redoc_url=None
    )
    guarded = [Depends(_key_check(api_key))] if api_key else []

    @app.exception_handler(InputError)
    async def refuse(_: Request, error: InputError) -> Response:
        return moderation.failure(error)

    @app.post(
        "/v1/moderate",
        dependencies=guarded,
        responses=schema.RESPONSES,
        openapi_extra={"parameters": schema.PARAMETERS, "requestBody": schema.REQUEST_BODY},
    )
    async def moderate(request: Request) -> Response:
        """Judge the image, video or PDF in the body, or each part of a form. No URL is fetched."""
        return await moderation.moderate(gate, request)

    @app.get("/health", responses={200: {"model": schema.Health}, 503: {"model": schema.Health}})
    async def health() -> Response:
        """Whether Triton has just judged an image."""
        healthy = gate.scorer.fault is None
        state = schema.Health(healthy, gate.scorer.model if healthy else None)
        return JSONResponse(asdict(state), 200 if healthy else 503)

    @app.get("/metrics", dependencies=guarded, response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(gate.records.registry), media_type=CONTENT_TYPE_LATEST)

    for path, (name, media_type) in _PAGE_FILES.items():
        app.get(path, include_in_schema=False)(_page_file(name, media_type))
    return app


def _key_check(api_key: str) -> Callable[..., Awaitable[None]]:
    bearer = Depends(HTTPBearer(auto_error=False))

    async def check(given: Annotated[HTTPAuthorizationCredentials | None, bearer]) -> None:
        if not given or not hmac.compare_digest(given.credentials.encode(), api_key.encode()):
            raise InputError("send the API key as 'Authorization: Bearer KEY'", "unauthorized")

    return check


def _page_file(name: str, media_type: str) -> Callable[[], Awaitable[Response]]:
    content = resources.files(__package__).joinpath("page", name).read_bytes()

    async def send() -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=media_type)

    return send
