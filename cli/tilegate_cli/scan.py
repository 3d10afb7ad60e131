"""`tilegate scan`: judge files and folders."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.errors import InputError, TilegateError
from tilegate.runtimes.targets import Target
from tilegate_cli import options
from tilegate_cli.console import printable, say, short_name
from tilegate_cli.interrupts import exit_on_interrupt
from tilegate_cli.places import deciding_place, span

if TYPE_CHECKING:
    from tilegate.classifier import Classifier, Outcome
    from tilegate.decision.verdict import Verdict

commands = typer.Typer()
_COLOURS = {"allow": "green", "review": "yellow", "block": "red", "error": "magenta"}
_COLUMNS = "{:>5}  {:<16} {:<16} {}"
_STRETCHES_IN_A_ROW = 10


@commands.command()
def scan(
    paths: Annotated[
        list[str], typer.Argument(help="Images, videos, PDFs, and folders to search.")
    ],
    model: options.ModelOption = None,
    url: options.UrlOption = None,
    policy: options.PolicyOption = None,
    profile: options.ProfileOption = None,
    target: options.TargetOption = Target.CPU,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    timeline: Annotated[
        bool,
        typer.Option("--timeline", help="Read each video or PDF to its end, not its first block."),
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html", help="Also write a page with thumbnails. Implies --timeline."
        ),
    ] = None,
    tls_ca: options.TlsCaOption = None,
    tls_cert: options.TlsCertOption = None,
    tls_key: options.TlsKeyOption = None,
) -> None:
    """Judge images, videos and PDFs.

    Exits with 0 if all are allowed, 1 if any is flagged, and 2 on any error.
    """
    from tilegate.files.inputs import find_files

    if url and (model or policy):
        raise InputError("a server uses its own model and policy; give those to `tilegate serve`")
    if report:
        from tilegate.files.outputs import check_file

        check_file(report)
        timeline = True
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
    with classifier, exit_on_interrupt():
        outcomes = _judged(classifier, files, profile, timeline)
        for path, outcome in zip(files, outcomes, strict=True):
            if isinstance(outcome, TilegateError) and _ends_scan(outcome, is_first=not counts):
                raise outcome  # one line, and not the same one for every file
            if as_json:
                print(json.dumps({"path": path, **outcome.to_dict()}), flush=True)
            else:
                _print_row(path, outcome, with_header=not counts, with_stretches=timeline)
            counts[outcome.action] += 1
            if report:
                kept.append((path, outcome))
    say(", ".join(f"{counts[action]} {action}" for action in _COLOURS if counts[action]))
    if report:
        from tilegate_cli.report import write_report

        write_report(report, kept)
    raise typer.Exit(2 if counts["error"] else int(counts["allow"] < len(files)))


def _judged(
    classifier: "Classifier", files: Sequence[str], profile: str | None, timeline: bool
) -> Iterator["Outcome"]:
    """As `classify_each`, with a bar for the whole scan and one for each long video or PDF."""
    from tilegate.media import is_media
    from tilegate.system.progress import Bars
    from tilegate.system.threads import ordered_map

    def judge(path: Path) -> "Verdict":
        has_bar = not bars.disable and is_media(path)
        with bars.item(short_name(path)) if has_bar else nullcontext() as on_progress:
            return classifier.classify(
                path, profile=profile, timeline=timeline, on_progress=on_progress
            )

    with Bars() as bars:
        outcomes = ordered_map(judge, map(Path, files), classifier.concurrency, keep=TilegateError)
        yield from bars.track(outcomes, len(files), description="Scanning")


def _ends_scan(error: TilegateError, *, is_first: bool) -> bool:
    return error.reason == "unknown_profile" or (is_first and error.reason == "unavailable")


def _print_row(path: str, outcome: "Outcome", *, with_header: bool, with_stretches: bool) -> None:
    if with_header:
        print("action", _COLUMNS.format("risk", "category", "reason", "path"))
    if isinstance(outcome, TilegateError):
        row = _COLUMNS.format("-", "-", outcome.reason, f"{path}: {outcome.message}")
    elif not outcome.views:  # a PDF of text alone
        row = _COLUMNS.format("-", "-", outcome.reason, path)
    else:
        where = _where(outcome, with_stretches)
        file = f"{path}: {where}" if where else path
        row = _COLUMNS.format(f"{outcome.risk:.2f}", outcome.category, outcome.reason, file)
    action = f"{outcome.action:<6}"
    if sys.stdout.isatty():
        action = typer.style(action, fg=_COLOURS[outcome.action])
    print(action, printable(row), flush=True)


def _where(verdict: "Verdict", with_stretches: bool) -> str:
    flagged = verdict.timeline.flagged if verdict.timeline and with_stretches else ()
    if not flagged:
        return deciding_place(verdict)
    spans = [span(stretch) for stretch in flagged[:_STRETCHES_IN_A_ROW]]
    if rest := flagged[_STRETCHES_IN_A_ROW:]:
        spans.append(f"and {len(rest)} more")
    return f"{deciding_place(verdict)}; flagged {', '.join(spans)}"
