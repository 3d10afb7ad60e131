"""`tilegate scan`: judge files and folders."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.errors import InputError, TilegateError
from tilegate.runtimes.targets import Target
from tilegate_cli import options
from tilegate_cli.console import printable, say

if TYPE_CHECKING:
    from tilegate.classifier import Classifier, Outcome

commands = typer.Typer()
_COLOURS = {"allow": "green", "review": "yellow", "block": "red", "error": "magenta"}
_COLUMNS = "{:>5}  {:<16} {:<16} {}"


@commands.command()
def scan(
    paths: Annotated[list[str], typer.Argument(help="Files, and folders to search.")],
    model: options.ModelOption = None,
    url: options.UrlOption = None,
    policy: options.PolicyOption = None,
    profile: options.ProfileOption = None,
    target: options.TargetOption = Target.CPU,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with thumbnails.")
    ] = None,
    tls_ca: options.TlsCaOption = None,
    tls_cert: options.TlsCertOption = None,
    tls_key: options.TlsKeyOption = None,
) -> None:
    """Judge images. Exits with 0 if all are allowed, 1 if any is flagged, and 2 on any error."""
    from tilegate.files.inputs import find_files
    from tilegate.system.progress import track

    if url and (model or policy):
        raise InputError("a server uses its own model and policy; give those to `tilegate serve`")
    if report:
        from tilegate.files.outputs import check_file

        check_file(report)
    files = list(find_files(paths))
    if not files:
        raise InputError(f"there are no files in {', '.join(paths)}")

    classifier: Classifier
    if url:
        from tilegate_client import Client

        classifier = Client(url, tls=options.client_tls(tls_ca, tls_cert, tls_key))
    else:
        from tilegate import Moderator

        classifier = Moderator(options.bundle_or_starter(model), policy, target)

    counts = Counter[str]()
    kept = []
    with classifier:
        outcomes = classifier.classify_each(map(Path, files), profile=profile)
        for path, outcome in zip(files, track(outcomes, "Scanning", len(files)), strict=True):
            if isinstance(outcome, TilegateError) and _ends_scan(outcome, is_first=not counts):
                raise outcome  # one line, and not the same one for every file
            if as_json:
                print(json.dumps({"path": path, **outcome.to_dict()}), flush=True)
            else:
                _print_row(path, outcome, with_header=not counts)
            counts[outcome.action] += 1
            if report:
                kept.append((path, outcome))
    say(", ".join(f"{counts[action]} {action}" for action in _COLOURS if counts[action]))
    if report:
        from tilegate_cli.report import write_report

        write_report(report, kept)
    raise typer.Exit(2 if counts["error"] else int(counts["allow"] < len(files)))


def _ends_scan(error: TilegateError, *, is_first: bool) -> bool:
    return error.reason == "unknown_profile" or (is_first and error.reason == "unavailable")


def _print_row(path: str, outcome: "Outcome", *, with_header: bool) -> None:
    if with_header:
        print("action", _COLUMNS.format("risk", "category", "reason", "path"))
    if isinstance(outcome, TilegateError):
        row = _COLUMNS.format("-", "-", outcome.reason, f"{path}: {outcome.message}")
    else:
        row = _COLUMNS.format(f"{outcome.risk:.2f}", outcome.category, outcome.reason, path)
    action = f"{outcome.action:<6}"
    if sys.stdout.isatty():
        action = typer.style(action, fg=_COLOURS[outcome.action])
    print(action, printable(row), flush=True)
