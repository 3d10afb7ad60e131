"""From a file's bytes to the pictures that a person would see in it.

`readers` decode each format into frames within `limits`. `windows` and `panels` lay out the crops,
`candidates` scales each, and `sampler` offers them to `selection`, which picks those to judge by
their `thumbnails` and their `detail`.
"""

from tilegate.coverage import Coverage
from tilegate.image_formats import SNIFF_BYTES, sniff
from tilegate.imaging.readers import display_size
from tilegate.imaging.sampler import Views
from tilegate.imaging.views import first_view, read_views

__all__ = ["SNIFF_BYTES", "Coverage", "Views", "display_size", "first_view", "read_views", "sniff"]
