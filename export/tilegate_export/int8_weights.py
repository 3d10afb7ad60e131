"""Rounding a layer's weights to INT8."""

import numpy as np

from tilegate.contract import Array

_LARGEST = 64
"""Without VNNI a processor adds pairs of 8-bit products in 16 bits, where 2 * 255 * 64 just fits.
A bundle must be right on every processor."""
_BLOCK = 288
"""Inputs that make up for each other's errors. More gain little, and cost by their square."""
_DAMPING = 0.01


def input_moments(inputs: Array) -> Array:
    """`(samples, inputs)` to the second moments within each block, `(blocks, size, size)`."""
    size = min(_BLOCK, inputs.shape[1])
    padded = np.pad(inputs, ((0, 0), (0, -inputs.shape[1] % size)))
    blocks = padded.reshape(len(inputs), -1, size).swapaxes(0, 1)
    return np.stack([block.T @ block for block in blocks])


def round_weights(weights: Array, moments: Array | None = None) -> tuple[Array, Array]:
    """`(outputs, inputs)` weights to int8 of that shape, and each output's step, `(outputs,)`.

    With the inputs' `moments`, the weights that are still to be rounded make up for each error
    (GPTQ: Frantar et al. 2023). Plain rounding to 7 bits costs a trained ResNet a point or more.
    """
    steps = (np.abs(weights).max(axis=1).clip(min=1e-12) / _LARGEST).astype(np.float32)
    levels = np.ascontiguousarray(weights.T / steps)
    for index, block_moments in enumerate(() if moments is None else moments):
        block = levels[index * len(block_moments) :][: len(block_moments)]
        _round_in_turn(block, block_moments[: len(block), : len(block)].astype(np.float64))
    return np.round(levels.T).astype(np.int8), steps


def _round_in_turn(levels: Array, moments: Array) -> None:
    """`levels` is `(inputs, outputs)`, and is rounded in place."""
    damped = moments + np.eye(len(moments)) * (_DAMPING * moments.diagonal().mean() + 1e-12)
    spread = np.linalg.cholesky(np.linalg.inv(damped))
    spread = (spread / spread.diagonal()).astype(levels.dtype)
    errors = np.zeros_like(levels)
    for row in range(len(levels)):
        wanted = levels[row] - spread[row, :row] @ errors[:row]
        levels[row] = np.round(wanted).clip(-_LARGEST, _LARGEST)
        errors[row] = wanted - levels[row]
