"""Image features to attributes, moods and intent, and the file that holds the layers."""

import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import numpy as np

from tilegate.contract import Array
from tilegate.decision.verdict import Finding, Intent
from tilegate.errors import BundleError
from tilegate.intent.layer import Kernel, Layer, Projection, Question

FORMAT_VERSION = 1
_ARRAYS = ("support", "dual_coef", "intercepts", "coding", "slopes", "biases")
_FILE_KEYS = {"dual_coef": "weights", "coding": "sides"}
"""The fields of `Layer` that format 1 stores under other names."""


class Wiring(StrEnum):
    """What a layer takes as input from the layers below it."""

    DECISIONS = "decisions"
    """The decision values of all of them. The first layer takes power-normalised features."""
    VALUES = "values"
    """The predicted labels of the one just below, as numbers. The first takes raw features."""


def power_normalise(features: Array) -> Array:
    """Signed square root and L2 norm of `(rows, width)`, so that no channel dominates."""
    roots = np.sign(features) * np.sqrt(np.abs(features))
    units: Array = roots / np.maximum(np.linalg.norm(roots, axis=1, keepdims=True), 1e-12)
    return units


def next_layer_inputs(
    wiring: Wiring, features: Array, layers: Sequence[Layer], decisions: Sequence[Array]
) -> Array:
    """The input of the layer above `layers`, given their `(rows, svms)` decision values.

    A layer whose labels never varied has no SVMs, and is skipped.
    """
    below = [pair for pair in zip(layers, decisions, strict=True) if pair[0].intercepts.size]
    if not below:
        features = features.astype(np.float64)
        return power_normalise(features) if wiring is Wiring.DECISIONS else features
    if wiring is Wiring.DECISIONS:
        return np.hstack(decisions)
    layer, values = below[-1]
    numbers: Array = layer.votes(values) + np.array(
        [q.first_number for q in layer.questions], float
    )
    return numbers


@dataclass(frozen=True)
class Hierarchy:
    wiring: Wiring
    layers: dict[str, Layer]
    """From the bottom: `attributes` and `moods`, either of which may be absent, then `intent`."""

    @property
    def width(self) -> int:
        """The number of input features."""
        first = next(iter(self.layers.values()))
        return len(first.projection.centre) if first.projection else int(first.support.shape[1])

    def decisions(self, features: Array) -> dict[str, Array]:
        """`(rows, width)` to each layer's decision values, `(rows, svms)`."""
        layers = list(self.layers.values())
        decisions: list[Array] = []
        for depth, layer in enumerate(layers):
            inputs = next_layer_inputs(self.wiring, features, layers[:depth], decisions)
            decisions.append(layer.decisions(inputs))
        return dict(zip(self.layers, decisions, strict=True))

    def scores(self, features: Array) -> Array:
        """`(rows, width)` to the probability of "yes", `(rows,)`."""
        return self._yes(self.decisions(features))

    def predict(self, features: Array) -> Array:
        """`(rows, width)` to `(rows, 1 + 2 * questions)`, each row of which `intent` can read.

        A row holds the score, and then each question's likeliest value and its probability.
        """
        decisions = self.decisions(features)
        columns = [self._yes(decisions)]
        for name, layer in self._finding_layers():
            probabilities = layer.probabilities(decisions[name])
            pairs = np.dstack([probabilities.argmax(axis=2), probabilities.max(axis=2).round(4)])
            columns.append(pairs.reshape(len(features), -1))
        return np.column_stack(columns)

    def intent(self, prediction: Sequence[float]) -> Intent:
        pairs = zip(prediction[1::2], prediction[2::2], strict=True)
        findings: dict[str, dict[str, Finding]] = {"moods": {}, "attributes": {}}
        for name, layer in self._finding_layers():
            for question, (index, confidence) in zip(layer.questions, pairs, strict=False):
                if question.shown:
                    findings[name][question.name] = Finding(question.values[int(index)], confidence)
        return Intent(prediction[0], **findings)

    def _finding_layers(self) -> list[tuple[str, Layer]]:
        return [(name, layer) for name, layer in self.layers.items() if name != "intent"]

    def _yes(self, decisions: dict[str, Array]) -> Array:
        layer = self.layers["intent"]
        return layer.probabilities(decisions["intent"])[
            :, 0, layer.questions[0].values.index("yes")
        ]

    def save(self, path: Path) -> None:
        """Write plain arrays and one JSON header."""
        arrays: dict[str, Any] = {}
        layers = {}
        for name, layer in self.layers.items():
            arrays |= {_key(name, field): getattr(layer, field) for field in _ARRAYS}
            if layer.projection:
                arrays |= {_key(name, field): v for field, v in vars(layer.projection).items()}
            questions = [asdict(question) for question in layer.questions]
            layers[name] = {"kernel": asdict(layer.kernel), "questions": questions}
        header = {"format_version": FORMAT_VERSION, "wiring": self.wiring, "layers": layers}
        with path.open("wb") as file:
            np.savez_compressed(file, header=json.dumps(header), **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                header = json.loads(arrays["header"].item())
                if header["format_version"] != FORMAT_VERSION:
                    raise BundleError(
                        f"{path} has intent format {header['format_version']!r}, and this tilegate "
                        f"reads format {FORMAT_VERSION}; upgrade tilegate"
                    )
                layers = {n: _read_layer(n, entry, arrays) for n, entry in header["layers"].items()}
            hierarchy = cls(Wiring(header["wiring"]), layers)
            prediction = hierarchy.predict(np.ones((1, hierarchy.width)))
            hierarchy.intent(prediction[0])  # these raise if the shapes do not match
        except (ValueError, LookupError, TypeError, EOFError, zipfile.error, zlib.error) as error:
            raise BundleError(f"{path} holds no intent hierarchy ({error})") from error
        return hierarchy


def _key(layer: str, field: str) -> str:
    return f"{layer}.{_FILE_KEYS.get(field, field)}"


def _read_layer(name: str, entry: dict[str, Any], arrays: Any) -> Layer:
    def read(field: str) -> Array:
        array: Array = arrays[_key(name, field)].astype(np.float64)
        return array

    projection = None
    if f"{name}.basis" in arrays:
        projection = Projection(read("centre"), read("basis"), float(read("radius")))
    questions = tuple(Question(**q | {"values": tuple(q["values"])}) for q in entry["questions"])
    return Layer(questions, projection, Kernel(**entry["kernel"]), *map(read, _ARRAYS))
