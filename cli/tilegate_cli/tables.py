"""Results as aligned text on stdout."""

from collections.abc import Iterable, Sequence

from tilegate_cli.console import printable


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], decimals: int = 3) -> None:
    """None is shown as a dash. No cell is cut to fit the terminal."""
    lines = [[_text(cell, decimals) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    print()


def _text(cell: object, decimals: int) -> str:
    if isinstance(cell, float):
        return f"{cell:.{decimals}f}"
    return "-" if cell is None else printable(str(cell))
