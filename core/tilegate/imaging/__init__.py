"""From a file's bytes to the pictures that a person would see in it."""

from tilegate.imaging.views import Coverage, Views, read_views

__all__ = ["Coverage", "Views", "read_views"]
