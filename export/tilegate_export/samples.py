"""Harmless sample photos: those that scikit-image ships, all CC0 or in the public domain."""

from importlib.util import find_spec
from pathlib import Path

_FILES = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg")


def sample_photos() -> dict[str, Path]:
    """By name. `chelsea` is a cat."""
    package = find_spec("skimage")  # importing it would take half a second
    if package is None or package.origin is None:
        raise ModuleNotFoundError(name="skimage")
    return {Path(file).stem: Path(package.origin).with_name("data") / file for file in _FILES}
