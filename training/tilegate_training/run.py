"""A training run's folder: all that resuming and exporting need."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self
from zipfile import BadZipFile

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_model, save

from tilegate.contract import Array
from tilegate.decision.categories import DEFAULT_CATEGORIES, Category, Group
from tilegate.errors import InputError
from tilegate.files.outputs import rewritten_file
from tilegate.files.settings import Settings
from tilegate.geometry import Geometry
from tilegate.networks.mil import Depth, MilNetwork, MilOptions, PoolingKind

FORMAT_VERSION = 1
CONFIG = "run.json"
PICTURES = "pictures.bin"
INDEX = "index.npz"
VALIDATION = "validation.csv"
SKIPPED = "skipped.csv"
BEST = "best.safetensors"
LAST = "last.pt"
LOGS = "tensorboard"

BINARY_CATEGORIES = (
    Category(name="safe", group=Group.SAFE),
    Category(name="unsafe", group=Group.RESTRICTED),
)


class RunConfig(Settings):
    """The run's settings, stored as `run.json`."""

    format_version: int = FORMAT_VERSION
    data: Path
    categories: tuple[Category, ...] = DEFAULT_CATEGORIES
    binary: bool = False
    depth: Depth = 152
    se: bool = True
    pooling: PoolingKind = "attention"
    pretrained: str
    recipe: Literal["default", "paper"] = "default"
    epochs: PositiveInt
    batch_size: PositiveInt = 16
    seed: NonNegativeInt = 0

    @property
    def outputs(self) -> tuple[Category, ...]:
        """The categories that the network tells apart."""
        return BINARY_CATEGORIES if self.binary else self.categories

    def output_of(self, label: int) -> int:
        return int(self.categories[label].group is not Group.SAFE) if self.binary else label

    @property
    def options(self) -> MilOptions:
        return MilOptions(
            categories=len(self.outputs), depth=self.depth, se=self.se, pooling=self.pooling
        )

    @property
    def geometry(self) -> Geometry:
        return self.options.geometry


class Epoch(Settings):
    """One epoch's metrics. The accuracies are on the validation split."""

    number: int
    loss: float
    accuracy: float
    balanced_accuracy: float
    """The mean of the categories' recalls, which chooses the best epoch."""
    seconds: float
    loading_seconds: float


@dataclass(frozen=True)
class Split:
    """The training or the validation pictures, read from disk one at a time."""

    file: Path
    geometry: Geometry
    positions: Array
    """`(pictures,)`, each picture's index in the file."""
    labels: Array
    """`(pictures,)`."""

    def __len__(self) -> int:
        return len(self.positions)

    def picture(self, index: int) -> Array:
        """uint8 `(size, size, 3)`."""
        size = self.geometry.size
        length = size * size * 3
        offset = int(self.positions[index]) * length
        # A memory map would make the process's resident memory grow through the epoch.
        pixels = np.fromfile(self.file, np.uint8, length, offset=offset)
        if len(pixels) < length:
            raise InputError(f"{self.file} is damaged: it is cut short")
        return pixels.reshape(size, size, 3)

    def tiles(self, index: int) -> Array:
        """uint8 `(1, tiles, side, side, 3)`."""
        return self.geometry.split(self.picture(index))


@dataclass(frozen=True)
class Run:
    folder: Path
    config: RunConfig

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / CONFIG).is_file():
            raise InputError(f"{folder} is not a training run: it has no {CONFIG}")
        with _reading(folder / CONFIG):
            fields = json.loads((folder / CONFIG).read_bytes())
            if fields["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"{folder} has run format {fields['format_version']!r}, and this tilegate "
                    f"reads format {FORMAT_VERSION}; upgrade tilegate"
                )
            return cls(folder, RunConfig.model_validate(fields))

    def save_config(self) -> None:
        with rewritten_file(self.folder / CONFIG) as path:
            path.write_text(json.dumps(self.config.model_dump(), indent=2, default=str) + "\n")

    def save_index(self, labels: Array, is_validation: Array) -> None:
        np.savez(self.folder / INDEX, labels=labels, is_validation=is_validation)

    def part(self, *, validation: bool) -> Split:
        with _reading(self.folder / INDEX), np.load(self.folder / INDEX) as index:
            positions = np.flatnonzero(index["is_validation"] == validation)
            labels = index["labels"][positions]
        return Split(self.folder / PICTURES, self.config.geometry, positions, labels)

    def save_best(self, network: MilNetwork, epoch: Epoch) -> None:
        weights = {name: value.contiguous() for name, value in network.state_dict().items()}
        with rewritten_file(self.folder / BEST) as path:
            path.write_bytes(save(weights, {"epoch": epoch.model_dump_json()}))

    def load_best(self) -> tuple[MilNetwork, Epoch]:
        path = self.folder / BEST
        if not path.exists():
            raise InputError(f"{self.folder} has finished no epoch; go on with train --resume")
        network = MilNetwork(self.config.options)
        with _reading(path), safe_open(path, "pt") as file:
            load_model(network, path)
            return network.eval(), Epoch.model_validate_json(file.metadata()["epoch"])

    def save_last(
        self, network: MilNetwork, optimiser: torch.optim.Optimizer, history: list[Epoch]
    ) -> None:
        state = {
            "network": network.state_dict(),
            "optimiser": optimiser.state_dict(),
            "history": [epoch.model_dump() for epoch in history],
        }
        with rewritten_file(self.folder / LAST) as path:
            torch.save(state, path)

    def load_last(self, network: MilNetwork, optimiser: torch.optim.Optimizer) -> list[Epoch]:
        """Restore both to the end of the last finished epoch, and return all those epochs."""
        with _reading(self.folder / LAST):
            state: dict[str, Any] = torch.load(self.folder / LAST, "cpu", weights_only=True)
            network.load_state_dict(state["network"])
            optimiser.load_state_dict(state["optimiser"])
            return [Epoch.model_validate(epoch) for epoch in state["history"]]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        KeyError,
        TypeError,
        RuntimeError,
        EOFError,
        BadZipFile,
        SafetensorError,
        pickle.UnpicklingError,
    ) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged: {cause}") from error
