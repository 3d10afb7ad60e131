"""The tensors that pass between the five steps.

Triton's configs, the ONNX graphs, the in-process pipeline and the client all derive from here.
A named dimension is fixed by the bundle (`Manifest.dimensions`), except `views`, which varies.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

ENSEMBLE = "tilegate"
VIEWS = "views"
MAX_BATCH = 32
"""The engines' largest batch, and so the most views that one image can have."""
MAX_IMAGE_BYTES = 64 * 2**20
PROBE_ID = "tilegate-probe"
"""The request id of health probes, which the metrics leave out."""

Array = NDArray[Any]
Tensors = Mapping[str, Array]
Stage = Callable[[Tensors], Tensors]
"""One step's work: its inputs by name to its outputs by name."""


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: Literal["BYTES", "UINT8", "FP32"]
    shape: tuple[int | str, ...]

    def sized(self, dimensions: Mapping[str, int], views: int = -1) -> tuple[int, ...]:
        sizes = {**dimensions, VIEWS: views}
        return tuple(sizes[size] if isinstance(size, str) else size for size in self.shape)


@dataclass(frozen=True)
class Step:
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    is_engine: bool = False
    """Engines take views on their batch axis, so Triton merges them across requests."""


IMAGE = Tensor("image", "BYTES", (1,))
TILES = Tensor("tiles", "UINT8", (VIEWS, "tiles", "side", "side", 3))
SELECTION = Tensor("selection", "UINT8", (-1,))  # packed: the views' names and places, and coverage
INSTANCES = Tensor("instances", "FP32", (VIEWS, "instances", "width"))
LOGITS = Tensor("logits", "FP32", (VIEWS, "categories"))
ATTENTION = Tensor("attention", "FP32", (VIEWS, "instances"))
FEATURES = Tensor("features", "FP32", (VIEWS, "width"))
INTENTS = Tensor("intents", "UINT8", (-1,))  # packed: for each view an `Intent`, or null
ACTION = Tensor("action", "BYTES", (1,))
SCORES = Tensor("scores", "FP32", ("categories",))
VERDICT = Tensor("verdict", "BYTES", (1,))  # the `Verdict` as JSON
EVIDENCE = Tensor("evidence", "BYTES", (1,))  # the `Evidence` as JSON
POLICY = Tensor("policy", "BYTES", (1,))  # the `Policy` in force, as JSON
PROFILE = "profile"
"""The request parameter that names a profile. The threshold stage gets it among its tensors."""

PREPROCESS = Step("preprocess", (IMAGE,), (TILES, SELECTION))
BACKBONE = Step("backbone", (TILES,), (INSTANCES,), is_engine=True)
POOLING = Step("attention_pooling", (INSTANCES,), (LOGITS, ATTENTION, FEATURES), is_engine=True)
INTENT_SVM = Step("intent_svm", (FEATURES,), (INTENTS,))
THRESHOLD = Step(
    "threshold",
    (LOGITS, ATTENTION, INTENTS, SELECTION),
    (ACTION, SCORES, VERDICT, EVIDENCE, POLICY),
)
STEPS = (PREPROCESS, BACKBONE, POOLING, INTENT_SVM, THRESHOLD)
ENGINES = (BACKBONE, POOLING)


def strings(*values: bytes) -> Array:
    """A BYTES tensor of shape `(len(values),)`. NumPy's own byte strings drop trailing zeros."""
    return np.array(values, dtype=object)


def pack(value: object) -> Array:
    """As JSON in a UINT8 tensor, which Triton passes between steps faster than a BYTES one."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack(tensor: Array) -> Any:
    return json.loads(tensor.tobytes().decode())
