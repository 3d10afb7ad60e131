"""The bundle: a portable folder that holds one model and all that serving it needs."""

import hashlib
import json
import logging
import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from tilegate.bundle.manifest import FORMAT_VERSION, Manifest
from tilegate.contract import BACKBONE, MAX_VIEWS, POOLING, ROUND, Step
from tilegate.decision.moot_keys import moot_key_warnings
from tilegate.decision.policy import Policy, Sampling
from tilegate.errors import BundleError
from tilegate.files.inputs import sha256_of
from tilegate.files.settings import explain

log = logging.getLogger(__name__)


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
            intact = sha256_of(self.folder / name) == self.manifest.files[name]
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
        """The bundle's own policy, overridden by the keys of the file at `path`."""
        own = self.manifest.policy
        if own.max_views == ROUND:  # version 0.1.0 stored this default, which no user chose
            own = own.model_copy(update={"max_views": MAX_VIEWS})
        if not path:
            return own
        written = Policy.read(Path(path))
        groups = {category.group for category in self.manifest.categories}
        for warning in moot_key_warnings(written, own, groups):
            log.warning("warning: %s: %s", path, warning)
        return own.overlaid(written)

    def identity(self, sampling: Sampling) -> str:
        """`name@hash`. With the same identity, a file gives the same evidence."""
        content = self.manifest.model_dump_json() + sampling.model_dump_json()
        return f"{self.manifest.name}@{hashlib.sha256(content.encode()).hexdigest()[:12]}"

    def copy_files(self, folder: Path, without: Collection[str] = ()) -> None:
        for name in {MANIFEST, *self.manifest.files}.difference(without):
            shutil.copyfile(self.folder / name, folder / name)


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
