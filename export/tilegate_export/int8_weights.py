"""Symmetric, per-channel INT8 quantisation of a layer's weights."""

import numpy as np

from tilegate.contract import Array

_MAX_LEVEL = 64
"""Weights use 7 bits, like ONNX Runtime's `reduce_range`. A processor without VNNI adds pairs of
8-bit products in 16 bits, where 2 * 255 * 64 just fits, and a bundle must run on any processor."""
_BLOCK_SIZE = 288
"""GPTQ treats the Hessian as block diagonal. Larger blocks gain little, at quadratic cost."""
_DAMPING = 0.01


def block_hessians(inputs: Array) -> Array:
    """The diagonal blocks `(blocks, size, size)` of X'X, for a layer's `(samples, inputs)` X."""
    size = min(_BLOCK_SIZE, inputs.shape[1])
    padded = np.pad(inputs, ((0, 0), (0, -inputs.shape[1] % size)))
    blocks = padded.reshape(len(inputs), -1, size).swapaxes(0, 1)
    return np.stack([block.T @ block for block in blocks])


def quantise_weights(weights: Array, hessians: Array | None = None) -> tuple[Array, Array]:
    """`(outputs, inputs)` weights to int8 of that shape, and scales `(outputs,)`.

    With `hessians` from `block_hessians` this uses GPTQ (Frantar et al. 2023), and without them
    it rounds to nearest.
    """
    scales = (np.abs(weights).max(axis=1).clip(min=1e-12) / _MAX_LEVEL).astype(np.float32)
    levels = np.ascontiguousarray(weights.T / scales)
    for index, hessian in enumerate(() if hessians is None else hessians):
        block = levels[index * len(hessian) :][: len(hessian)]
        _gptq(block, hessian[: len(block), : len(block)].astype(np.float64))
    return np.round(levels.T).astype(np.int8), scales


def _gptq(levels: Array, hessian: Array) -> None:
    """Round `(inputs, outputs)` in place. Each row compensates for the errors of earlier rows."""
    damped = hessian + np.eye(len(hessian)) * (_DAMPING * hessian.diagonal().mean() + 1e-12)
    cholesky = np.linalg.cholesky(np.linalg.inv(damped))
    cholesky = (cholesky / cholesky.diagonal()).astype(levels.dtype)
    errors = np.zeros_like(levels)
    for row in range(len(levels)):
        target = levels[row] - cholesky[row, :row] @ errors[:row]
        levels[row] = np.round(target).clip(-_MAX_LEVEL, _MAX_LEVEL)
        errors[row] = target - levels[row]
