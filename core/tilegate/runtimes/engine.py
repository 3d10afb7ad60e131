"""What a runtime makes of one graph."""

from typing import Protocol

import numpy as np

from tilegate.contract import Stage, Step, Tensors


class Engine(Protocol):
    description: str
    """The runtime and precision, for people."""

    def __call__(self, tensors: Tensors, /) -> Tensors:
        """Run one batch of views. The results stay valid after later calls."""


def view_by_view(step: Step, run: Stage, tensors: Tensors) -> Tensors:
    """Run each view of an engine step's input as a batch of its own."""
    name = step.inputs[0].name
    results = [run({name: view[None]}) for view in tensors[name]]
    if len(results) == 1:
        return results[0]
    return {key: np.concatenate([result[key] for result in results]) for key in results[0]}
