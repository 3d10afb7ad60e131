"""`tilegate gateway`: ICAP and HTTP in front of a running server."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from tilegate_cli import options
from tilegate_cli.console import say_log

commands = typer.Typer()


@commands.command()
def gateway(
    url: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The server, or several with commas.")
    ] = "localhost:8001",
    icap_host: Annotated[str, typer.Option(metavar="ADDRESS")] = "127.0.0.1",
    icap_port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks one.")] = 1344,
    icap_allow: Annotated[
        list[str] | None,
        typer.Option(metavar="NETWORK", help="Admit only these proxies. May be repeated."),
    ] = None,
    http_host: Annotated[str, typer.Option(metavar="ADDRESS")] = "127.0.0.1",
    http_port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks one.")] = 8080,
    api_key_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Holds HTTP's key. Or set TILEGATE_API_KEY."),
    ] = None,
    http_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="Serve HTTPS.")] = None,
    http_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The key of --http-cert.")
    ] = None,
    http_client_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Admit only clients that it has signed.")
    ] = None,
    on_review: Annotated[
        Literal["pass", "withhold"], typer.Option(help="ICAP: for an image that is in doubt.")
    ] = "pass",
    on_error: Annotated[
        Literal["withhold", "pass"], typer.Option(help="ICAP: for an image that was not judged.")
    ] = "withhold",
    on_incomplete: Annotated[
        Literal["withhold", "pass"] | None,
        typer.Option(help="ICAP: for an image judged only in part. By default, as --on-error."),
    ] = None,
    replacement: Annotated[
        Literal["placeholder", "blur", "403"], typer.Option(help="ICAP: for a withheld image.")
    ] = "placeholder",
    log_urls: Annotated[bool, typer.Option("--log-urls", help="Log each image's URL.")] = False,
    max_body_mib: Annotated[
        int | None,
        typer.Option(min=1, help="The largest file or request. By default, the server's limit."),
    ] = None,
    max_held_mib: Annotated[int, typer.Option(min=1, help="Memory for all held bodies.")] = 512,
    max_connections: Annotated[int, typer.Option(min=1, help="On each port.")] = 4096,
    slow_seconds: Annotated[
        float, typer.Option(min=0.1, help="Drop a sender that stalls for so long.")
    ] = 60,
    timeout_seconds: Annotated[
        float, typer.Option(min=0.1, help="The longest wait for a verdict on an image.")
    ] = 60,
    media_timeout_seconds: Annotated[
        float, typer.Option(min=0.1, help="The same for a video or PDF.")
    ] = 600,
    concurrency: Annotated[int, typer.Option(min=1, help="Images in Triton at once.")] = 32,
    cache_entries: Annotated[int, typer.Option(min=0, help="Scored views to keep.")] = 10_000,
    tls_ca: options.TlsCaOption = None,
    tls_cert: options.TlsCertOption = None,
    tls_key: options.TlsKeyOption = None,
) -> None:
    """Filter a proxy's traffic over ICAP, and judge files over HTTP. Logs JSON to stdout."""
    from functools import partial

    from tilegate.contract import MAX_IMAGE_BYTES
    from tilegate_client import AsyncClient
    from tilegate_gateway import settings
    from tilegate_gateway.service import Service, serve

    say_log()
    api_key = settings.read_api_key(api_key_file, os.environ.get("TILEGATE_API_KEY"))
    icap = settings.IcapSettings(icap_host, icap_port, settings.parse_networks(icap_allow or []))
    http = settings.HttpSettings(http_host, http_port, api_key, http_cert, http_key, http_client_ca)
    handling = settings.Handling(on_review, on_error, on_incomplete or on_error, replacement)
    body_bytes = max_body_mib << 20 if max_body_mib else MAX_IMAGE_BYTES
    limits = settings.Limits(
        body_bytes,
        max_held_mib << 20,
        max_connections,
        slow_seconds,
        cache_entries,
        media_timeout_seconds,
    )
    tls = options.client_tls(tls_ca, tls_cert, tls_key)
    connect = partial(AsyncClient, url, timeout_s=timeout_seconds, concurrency=concurrency, tls=tls)
    serve(Service(connect, icap, http, handling, limits, log_urls))
