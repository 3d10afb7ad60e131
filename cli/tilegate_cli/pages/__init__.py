"""Self-contained HTML pages, which load nothing from anywhere."""

from tilegate_cli.pages.rendering import write_page
from tilegate_cli.pages.thumbnails import thumbnails

__all__ = ["thumbnails", "write_page"]
