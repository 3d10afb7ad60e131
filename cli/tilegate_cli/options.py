"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.runtimes.targets import Target

if TYPE_CHECKING:
    from tilegate_client import Tls

BUNDLE_HELP = "A bundle's folder, or the word starter."
DataArgument = Annotated[
    Path, typer.Argument(help="A folder for each category, or a CSV with path and label.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ModelOption = Annotated[
    Path | None, typer.Option("--model", metavar="BUNDLE", help="By default, the starter.")
]
PolicyOption = Annotated[
    Path | None,
    typer.Option("--policy", metavar="FILE", help="TOML whose keys replace the bundle's own."),
]
ProfileOption = Annotated[
    str | None,
    typer.Option("--profile", metavar="NAME", help="Judge by this profile of the policy."),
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


def named_bundle(name: str) -> Path:
    is_starter = name == "starter" and not Path(name).exists()
    return bundle_or_starter(None if is_starter else Path(name))


def client_tls(ca: Path | None, cert: Path | None, key: Path | None) -> "Tls | None":
    from tilegate_client import Tls

    return Tls(ca, cert, key) if ca or cert or key else None
