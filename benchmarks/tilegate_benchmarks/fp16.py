"""The FP16 backbone against FP32 on a user's photos, with no GPU."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx

from tilegate.bundle import Bundle
from tilegate.bundle.deviation import Deviation
from tilegate.contract import BACKBONE, ENGINES
from tilegate.datasets.passes import read_picture
from tilegate.errors import ImageError, InputError
from tilegate.runtimes.onnx_runtime import OnnxRuntimeEngine
from tilegate.runtimes.parity import run_engines
from tilegate_export.engines import simulated_backbone
from tilegate_export.fp16 import to_fp16


def fp16_deviation(bundle: Bundle, photos: Iterable[Path]) -> Deviation:
    """The worst photo's figures, with every FP16 tensor really rounded."""
    exact, pooling = (OnnxRuntimeEngine(step, bundle.graph(step)) for step in ENGINES)
    rounded = simulated_backbone(to_fp16(onnx.load(bundle.graph(BACKBONE))))
    geometry = bundle.manifest.geometry
    deviations = []
    for photo in photos:
        try:
            tiles = geometry.split(read_picture(photo, geometry))
        except ImageError as error:
            raise InputError(f"{photo}: {error}") from error
        outputs = (run_engines(backbone, pooling, tiles) for backbone in (rounded, exact))
        deviations.append(Deviation.between(*outputs))
    # NumPy's extremes keep a NaN, and Python's may drop it.
    return Deviation(
        float(np.min([deviation.cosine for deviation in deviations])),
        float(np.max([deviation.probability for deviation in deviations])),
    )
