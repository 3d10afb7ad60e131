"""What a runtime makes of one graph."""

from typing import Protocol

from tilegate.contract import Tensors


class Engine(Protocol):
    description: str
    """The runtime and precision, for people."""

    def __call__(self, tensors: Tensors, /) -> Tensors:
        """Run one batch of views. The results stay valid after later calls."""
