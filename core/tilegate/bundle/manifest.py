"""A bundle's manifest.json: what the model is, and the hash of each file."""

from typing import Literal

from pydantic import JsonValue, PositiveInt

from tilegate.bundle.deviation import Deviation
from tilegate.decision.categories import Category
from tilegate.decision.policy import Policy
from tilegate.files.settings import Settings
from tilegate.geometry import Geometry

FORMAT_VERSION = 1


class Normalisation(Settings):
    """What the backbone graph does to pixels in 0..1. Callers send plain uint8."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class Architecture(Settings):
    """What `tilegate.networks` needs to make the PyTorch network again."""

    kind: str
    options: dict[str, JsonValue]


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    name: str
    architecture: Architecture
    geometry: Geometry
    normalisation: Normalisation
    instances: PositiveInt
    width: PositiveInt
    categories: tuple[Category, ...]
    policy: Policy = Policy()
    calibrated: bool
    """False when the scores rank pictures but are no probabilities."""
    fp32_only: bool = False
    """Keeps the `cpu` target from bf16 too."""
    int8: Literal["static", "dynamic"] | None = None
    """How the INT8 backbone scales its activations, which decides the runtime that suits it."""
    int8_deviation: Deviation | None = None
    """The INT8 backbone's error on the reference pictures, which export accepted."""
    provenance: dict[str, JsonValue] = {}
    licence: str
    files: dict[str, str] = {}
    """The SHA-256 of each file."""

    @property
    def dimensions(self) -> dict[str, int]:
        """The sizes of the contract's named dimensions."""
        return {
            "tiles": self.geometry.grid**2,
            "side": self.geometry.side,
            "instances": self.instances,
            "width": self.width,
            "categories": len(self.categories),
        }
