"""The interface of a loaded graph, and functions that split and join its batches."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

from tilegate.contract import Stage, Step, Tensors


class Engine(Protocol):
    description: str
    """The runtime and precision, as shown in logs."""

    def __call__(self, tensors: Tensors, /) -> Tensors:
        """Run one batch of views. The results stay valid after later calls."""


def each_view(step: Step, tensors: Tensors) -> list[Tensors]:
    """Each view of an engine step's input, as a batch of its own."""
    name = step.inputs[0].name
    return [{name: view[None]} for view in tensors[name]]


def joined(batches: Sequence[Tensors]) -> Tensors:
    if len(batches) == 1:
        return batches[0]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def run_together(step: Step, engine: Stage, images: Sequence[Tensors]) -> list[Tensors]:
    """The outputs for each image, from one batch of all their views."""
    if len(images) == 1:
        return [engine(images[0])]
    name = step.inputs[0].name
    outputs = engine(joined([{name: image[name]} for image in images]))
    ends = accumulate((len(image[name]) for image in images), initial=0)
    return [
        {key: value[start:end] for key, value in outputs.items()} for start, end in pairwise(ends)
    ]
