"""The bundle: a portable folder that holds one model and all that serving it needs."""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import JsonValue, PositiveInt, ValidationError

from tilegate.categories import Category
from tilegate.contract import BACKBONE, POOLING, Step
from tilegate.deviation import Deviation
from tilegate.errors import BundleError
from tilegate.folders import staged
from tilegate.geometry import Geometry
from tilegate.policy import Policy
from tilegate.settings import Settings, explain

FORMAT_VERSION = 1


def graph_name(step: Step) -> str:
    return f"{step.name}.onnx"


MANIFEST = "manifest.json"
INT8_BACKBONE = "backbone.int8.onnx"
REFERENCE = "reference.npz"
"""A few harmless pictures' tiles, and the FP32 outputs that any faster engine must reproduce."""
WEIGHTS = "network.safetensors"
INTENT = "intent.npz"
REQUIRED_FILES = (graph_name(BACKBONE), graph_name(POOLING), REFERENCE)
FILES = (*REQUIRED_FILES, INT8_BACKBONE, WEIGHTS, INTENT)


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
    """Of the INT8 backbone on the reference pictures, when export accepted it."""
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


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path | str, *, verify: bool = True) -> Self:
        """Read the manifest and, with `verify`, check every file against its hash."""
        bundle = cls(Path(folder), _read_manifest(Path(folder)))
        if verify:
            with ThreadPoolExecutor() as pool:
                list(pool.map(bundle._verify, bundle.manifest.files))
        return bundle

    def _verify(self, name: str) -> None:
        try:
            intact = _sha256(self.folder / name) == self.manifest.files[name]
        except OSError as error:
            raise BundleError(f"{self.folder} is damaged: {name}: {error.strerror}") from error
        if not intact:
            raise BundleError(f"{self.folder} is damaged: {name} does not match its hash")

    def has(self, name: str) -> bool:
        return name in self.manifest.files

    def graph(self, step: Step) -> Path:
        """The FP32 ONNX graph of an engine step."""
        return self.folder / graph_name(step)

    def policy(self, path: Path | str | None = None) -> Policy:
        """The bundle's own policy, under the keys of the file at `path`."""
        return self.manifest.policy.overlaid(Path(path)) if path else self.manifest.policy

    def identity(self, policy: Policy) -> str:
        """A verdict's `model`, which changes with any file of the bundle or key of the policy."""
        content = self.manifest.model_dump_json() + policy.model_dump_json()
        return f"{self.manifest.name}@{hashlib.sha256(content.encode()).hexdigest()[:12]}"

    def copy_files(self, folder: Path, without: Collection[str] = ()) -> None:
        for name in {MANIFEST, *self.manifest.files}.difference(without):
            shutil.copyfile(self.folder / name, folder / name)


@contextmanager
def new_bundle(out: Path) -> Iterator[Path]:
    """Yield a folder to fill and `seal`. It becomes `out` when the block succeeds."""
    with staged(out, (MANIFEST, *FILES)) as folder:
        yield folder


def seal(folder: Path, manifest: Manifest) -> Bundle:
    """Write the manifest, with the hashes of the files that are in `folder` now."""
    files = {name: _sha256(folder / name) for name in FILES if (folder / name).exists()}
    manifest = manifest.model_copy(update={"files": files})
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return Bundle(folder, manifest)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        version = fields["format_version"]
        if version != FORMAT_VERSION:
            raise BundleError(
                f"{folder} has bundle format {version!r}, and this tilegate reads format "
                f"{FORMAT_VERSION}; upgrade tilegate"
            )
        manifest = Manifest.model_validate(fields)
    except OSError as error:
        raise BundleError(f"{folder} is not a bundle: {MANIFEST}: {error.strerror}") from error
    except ValidationError as error:
        raise BundleError(f"{folder} is damaged: {MANIFEST}: {explain(error, Manifest)}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{folder} is damaged: {MANIFEST} is no manifest ({error})") from error
    required = {*REQUIRED_FILES, *([INT8_BACKBONE] if manifest.int8 else [])}
    if wrong := sorted((required - set(manifest.files)) | (set(manifest.files) - set(FILES))):
        raise BundleError(f"{folder} is damaged: {MANIFEST} is wrong about the file {wrong[0]!r}")
    return manifest
