"""From a file's bytes to the pictures that a person would see in it.

`formats` detects the format, `readers` decode it into frames within `limits`, `windows` lays out
the crops, `scaling` and `colour` prepare each candidate view, and `selection` picks which to judge.
"""

from tilegate.coverage import Coverage
from tilegate.imaging.formats import SNIFF_BYTES, sniff
from tilegate.imaging.readers import display_size
from tilegate.imaging.views import Views, read_views

__all__ = ["SNIFF_BYTES", "Coverage", "Views", "display_size", "read_views", "sniff"]
