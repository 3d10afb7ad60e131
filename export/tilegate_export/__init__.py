"""From a model to a bundle, and from a bundle's graphs to TensorRT plans."""

from pathlib import Path

__all__ = ["starter_bundle"]


def starter_bundle() -> Path:
    """The starter model's folder. The first call downloads SigLIP 2 and exports it."""
    from tilegate_export.cache import cached_starter

    return cached_starter()
