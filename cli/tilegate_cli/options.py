"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.target import Target

if TYPE_CHECKING:
    from tilegate_client import Tls

ModelOption = Annotated[
    Path | None, typer.Option("--model", metavar="BUNDLE", help="By default, the starter.")
]
PolicyOption = Annotated[
    Path | None,
    typer.Option("--policy", metavar="FILE", help="TOML whose keys replace the bundle's own."),
]
TargetOption = Annotated[Target, typer.Option("--target", help="The hardware to run on.")]
UrlOption = Annotated[
    str | None,
    typer.Option("--url", metavar="HOST:PORT", help="A running server, or several with commas."),
]
TlsCaOption = Annotated[
    Path | None,
    typer.Option("--tls-ca", metavar="FILE", help="Use TLS, and trust this authority."),
]
TlsCertOption = Annotated[
    Path | None, typer.Option("--tls-cert", metavar="FILE", help="Our own certificate, as PEM.")
]
TlsKeyOption = Annotated[
    Path | None, typer.Option("--tls-key", metavar="FILE", help="The key of --tls-cert.")
]


def bundle_or_starter(model: Path | None) -> Path:
    from tilegate_export import starter_bundle

    return model or starter_bundle()


def client_tls(ca: Path | None, cert: Path | None, key: Path | None) -> "Tls | None":
    from tilegate_client import Tls

    return Tls(ca, cert, key) if ca or cert or key else None
