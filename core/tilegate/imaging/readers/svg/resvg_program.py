"""The program that renders markup to a PNG, in a sandbox."""

from resvg_py import svg_to_bytes


def run(markup: str, width: int, height: int) -> bytes:
    return svg_to_bytes(markup, width=width, height=height, dpi=96, skip_system_fonts=True)
