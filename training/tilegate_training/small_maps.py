"""A faster way to convolve the 2x2 maps that a ResNet's last stage makes of a tile."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

_PLAIN = ((1, 1), (1, 1), (1, 1), 1)
"""Stride, padding, dilation and groups."""


class DenseSmallMaps(TorchFunctionMode):
    """Inside this context, a CPU computes a 3x3 convolution of a 2x2 map as one matrix product.

    Five of the nine taps see only padding there, and a CPU's kernels multiply them all the same.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is torch.conv2d and tuple(args[3:]) == _PLAIN:
            maps, weight, bias = args[:3]
            sizes = (*maps.shape[2:], *weight.shape[2:])
            if maps.is_cpu and bias is None and sizes == (2, 2, 3, 3):
                return _dense(maps, weight)
        return func(*args, **(kwargs or {}))


def _dense(maps: Tensor, weight: Tensor) -> Tensor:
    """`(n, inputs, 2, 2)` and `(outputs, inputs, 3, 3)` to `(n, outputs, 2, 2)`."""
    taps = weight.permute(0, 2, 3, 1)
    windows = [taps[:, 1 - y : 3 - y, 1 - x : 3 - x] for y in (0, 1) for x in (0, 1)]
    product = linear(maps.permute(0, 2, 3, 1).flatten(1), torch.cat(windows).flatten(1))
    return product.view(len(maps), 2, 2, -1).permute(0, 3, 1, 2)
