"""The `tilegate` command.

Each command's module imports its heavy dependencies inside the command, so `--help` stays quick.
"""

import sys
from collections.abc import Sequence

import typer

from tilegate.errors import TilegateError
from tilegate_cli import bench, build, evaluation, export, gateway, intent, scan, serve, training
from tilegate_cli.console import say
from tilegate_cli.extras import explain_missing

app = typer.Typer(
    help="An on-premises adult-content filter for images, videos and PDFs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (scan, serve, gateway, export, build, training, intent, evaluation, bench):
    app.add_typer(module.commands)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status: 2 for any error."""
    try:
        app(list(arguments), prog_name="tilegate")
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except ModuleNotFoundError as error:
        say(f"error: {explain_missing(error)}")
    except (TilegateError, OSError) as error:
        say(f"error: {error}")
    except Exception:  # Python's own status, 1, would read as "something was flagged".
        sys.excepthook(*sys.exc_info())
    return 2


def main() -> None:
    sys.exit(run(sys.argv[1:]))
