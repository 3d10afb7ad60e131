"""INT8 backbones for the `cpu` target.

Weights keep to 7 bits. Without VNNI, a processor adds pairs of 8-bit products in 16 bits, which
saturates with full-range weights, and a bundle must be right on every processor.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnxruntime import quantization

from tilegate.contract import TILES, Array


def quantise_static(source: Path, out: Path, calibration: Array) -> None:
    """For convolutions: ranges come from uint8 `(pictures, tiles, side, side, 3)`."""
    with _quietly():
        quantization.quantize_static(
            source,
            out,
            _Pictures(calibration),
            op_types_to_quantize=["Conv"],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["Conv"], "QuantizeBias": False},
        )


class _Pictures(quantization.CalibrationDataReader):
    def __init__(self, pictures: Array) -> None:
        self._batches = ({TILES.name: tiles[None]} for tiles in pictures)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._batches, None)


@contextmanager
def _quietly() -> Iterator[None]:
    """The quantiser advises, on the root logger, a preparation that onnxsim has already done."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
