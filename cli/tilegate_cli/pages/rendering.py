"""From a template to a file."""

import secrets
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from tilegate.files.outputs import new_file
from tilegate_cli.console import printable
from tilegate_cli.pages.timelines import listed_stretches
from tilegate_cli.places import clock, deciding_place, span


def write_page(out: Path, template: str, **values: object) -> None:
    """Every value is escaped, and its control characters are spelt out."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        clock=clock, span=span, deciding_place=deciding_place, listed_stretches=listed_stretches
    )
    stream = environment.get_template(template).stream(nonce=secrets.token_hex(16), **values)
    with new_file(out, replaceable=True) as draft:
        stream.dump(str(draft), encoding="utf-8")
