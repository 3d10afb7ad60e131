"""The tensors that pass between the five steps.

Triton's configs, the ONNX graphs, the in-process pipeline and the client all derive from here.
A named dimension is fixed by the bundle (`Manifest.dimensions`), except `views` and `images`,
which vary. Between the steps, every tensor has one row for each view of the request's images.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

ENSEMBLE = "tilegate"
VIEWS, IMAGES = "views", "images"
MAX_BATCH = 32
"""The engines' largest batch, and so the most views, and images, that one request can have."""
ROUND = 16
"""The views of one image that the engines score at a time. Further rounds take the rest."""
MAX_VIEWS = 256
"""The limit on the model's work for one image."""
MAX_IMAGE_BYTES = 64 * 2**20
PROBE_ID = "tilegate-probe"
"""The request id of health probes, which the metrics leave out."""
PROBE_PRIORITY = 1
"""Triton's highest, with which a probe overtakes the images that are queued."""
QUEUE_FULL = "Exceeds maximum queue size"
"""How Triton words a refusal under overload. The steps do the same, and clients look for it."""

Array = NDArray[Any]
Tensors = Mapping[str, Array]
Stage = Callable[[Tensors], Tensors]
"""One step's work: its inputs by name to its outputs by name."""


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: Literal["BYTES", "UINT8", "FP32", "FP64"]
    shape: tuple[int | str, ...]

    def sized(self, dimensions: Mapping[str, int], views: int = -1) -> tuple[int, ...]:
        sizes = {**dimensions, VIEWS: views, IMAGES: -1}
        return tuple(sizes[size] if isinstance(size, str) else size for size in self.shape)


@dataclass(frozen=True)
class Step:
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    is_engine: bool = False
    """It runs one of the bundle's ONNX graphs."""


IMAGE = Tensor("image", "BYTES", (IMAGES,))
TILES = Tensor("tiles", "UINT8", (VIEWS, "tiles", "side", "side", 3))
SELECTION = Tensor("selection", "UINT8", (VIEWS, -1))  # see `stages.selection`
INSTANCES = Tensor("instances", "FP32", (VIEWS, "instances", "width"))
LOGITS = Tensor("logits", "FP32", (VIEWS, "categories"))
ATTENTION = Tensor("attention", "FP32", (VIEWS, "instances"))
FEATURES = Tensor("features", "FP32", (VIEWS, "width"))
INTENTS = Tensor("intents", "FP64", (VIEWS, -1))  # see `Hierarchy.predict`
ACTION = Tensor("action", "BYTES", (IMAGES,))
SCORES = Tensor("scores", "FP32", (-1,))  # each image's categories, one image after the other
VERDICT = Tensor("verdict", "BYTES", (IMAGES,))  # the `Verdict` as JSON
EVIDENCE = Tensor("evidence", "BYTES", (IMAGES,))  # the `Evidence` as JSON
POLICY = Tensor("policy", "BYTES", (1,))  # the `Policy` in force, as JSON

PROFILE = "profile"
"""The request parameter that names a profile."""
OUTPUTS = "outputs"
"""The request parameter that spares the last step the other outputs. Triton asks it for all."""
TIMELINE = "timeline"
"""The request parameter that has a video or PDF read to its end, and not to its first block."""
JOINED = "joined"
"""The request parameter of a client that resends each image that fails, in a request of its own."""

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
