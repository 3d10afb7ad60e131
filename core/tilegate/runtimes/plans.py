"""TensorRT plans on disk, each with a record of the machine that it fits."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from tilegate.bundle import Bundle, graph_name
from tilegate.bundle.deviation import Deviation
from tilegate.contract import MAX_BATCH, Step
from tilegate.errors import SetupError
from tilegate.files.cache import cache_folder
from tilegate.files.settings import Settings
from tilegate.runtimes.driver import Gpu, find_gpu

PLAN, RECORD = "model.plan", "plan.json"
TENSORRT, RTX = "tensorrt", "tensorrt-rtx"
NO_TENSORRT = "TensorRT is not installed (it comes with the 'tensorrt' extra)"
# The container has only the bindings, so that they run on the very libraries that Triton loads.
_MODULES = {"tensorrt": TENSORRT, "tensorrt_bindings": TENSORRT, "tensorrt_rtx": RTX}


class OptimizationProfile(NamedTuple):
    """The batch sizes that one set of a plan's kernels takes, and the one that it is tuned for."""

    least: int
    best: int
    most: int

    def shapes(self, step: Step, sizes: Mapping[str, int]) -> list[tuple[int, ...]]:
        return [step.inputs[0].sized(sizes, views) for views in self]


LATENCY = OptimizationProfile(1, 1, 1)
# It admits one view too, because Triton captures each CUDA graph in every profile.
THROUGHPUT = OptimizationProfile(1, MAX_BATCH, MAX_BATCH)
PROFILES = (LATENCY, THROUGHPUT)


def installed_library() -> str | None:
    """`TENSORRT`, `RTX` or None, found without importing either."""
    if not find_spec("cuda") or not find_spec("cuda.bindings"):  # plans run through these
        return None
    return next((name for module, name in _MODULES.items() if find_spec(module)), None)


def import_library() -> Any:
    if module := next(filter(find_spec, _MODULES), None):
        return import_module(module)
    raise SetupError(NO_TENSORRT)


class Platform(Settings):
    """All that a plan is tied to."""

    gpu: Gpu | None
    library: str
    version: str

    @classmethod
    def here(cls) -> Self:
        library = import_library()
        return cls(gpu=find_gpu(), library=_MODULES[library.__name__], version=library.__version__)

    def __str__(self) -> str:
        return f"{self.library} {self.version} on {self.gpu or 'no GPU'}"


class PlanRecord(Settings):
    format_version: Literal[1] = 1
    """It also changes with the way plans are built, so that an upgrade builds them again."""
    platform: Platform
    sha256: str
    deviation: Deviation | None
    """The error against FP32 when the plan ran on its GPU. None means that it has never run."""


@dataclass(frozen=True)
class Plan:
    folder: Path

    @classmethod
    def cached(cls, step: Step, bundle: Bundle) -> Self:
        """Where this graph's plan is kept, whether or not it has been built."""
        digest = bundle.manifest.files[graph_name(step)]
        return cls(cache_folder() / "plans" / f"{step.name}-{digest[:16]}")

    def record(self) -> PlanRecord:
        return PlanRecord.model_validate_json((self.folder / RECORD).read_bytes())

    def mismatch(self, platform: Platform) -> str | None:
        """Why this plan cannot be used on `platform`, or None if it can."""
        try:
            record = self.record()
            if record.platform != platform:
                return f"it was built with {record.platform}, and this is {platform}"
            intact = _sha256((self.folder / PLAN).read_bytes()) == record.sha256
        except FileNotFoundError:
            return "it has not been built"
        except ValueError:
            return "its record is damaged, or from another version of tilegate"
        return None if intact else "it does not match its hash"

    def write(self, content: bytes, platform: Platform, deviation: Deviation | None) -> None:
        record = PlanRecord(platform=platform, sha256=_sha256(content), deviation=deviation)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / PLAN).write_bytes(content)
        (self.folder / RECORD).write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
