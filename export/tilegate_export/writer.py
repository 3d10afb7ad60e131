"""From a PyTorch network to a bundle that has been checked against it."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from pydantic import JsonValue
from safetensors.torch import save_model

from tilegate import bundle as files
from tilegate.bundle import Bundle
from tilegate.bundle.deviation import Deviation
from tilegate.bundle.manifest import Manifest
from tilegate.bundle.writing import new_bundle, seal
from tilegate.contract import BACKBONE, ENGINES, POOLING, TILES, Array, Stage
from tilegate.datasets.passes import read_picture
from tilegate.decision.categories import Category
from tilegate.decision.policy import Policy
from tilegate.errors import ModelError
from tilegate.geometry import Geometry
from tilegate.networks import Network
from tilegate.runtimes.cpu import REDUCED_PRECISION_LIMIT, load_int8_backbone
from tilegate.runtimes.onnx_runtime import OnnxRuntimeEngine
from tilegate.runtimes.parity import reference_deviation
from tilegate.system.progress import console, phase
from tilegate.system.threads import cores
from tilegate_export.graphs import export_graph
from tilegate_export.int8_dynamic import quantise_dynamic
from tilegate_export.int8_static import quantise_static
from tilegate_export.precision import Precision
from tilegate_export.samples import sample_photos

EXPORT_LIMIT = Deviation(cosine=0.99999, probability=1e-4)
AcceptInt8 = Callable[[Stage, Stage, Stage], bool]
"""Given the FP32 backbone, the INT8 backbone and the pooling: is INT8 accurate enough?"""


def export_network(
    network: Network,
    out: Path,
    *,
    name: str,
    categories: Sequence[Category],
    licence: str,
    calibrated: bool,
    provenance: Mapping[str, JsonValue],
    policy: Policy | None = None,
    intent: Path | None = None,
    precision: Precision = Precision.AUTO,
    calibration: Array | None = None,
    accept_int8: AcceptInt8 | None = None,
) -> Bundle:
    """Write the bundle `out`, or raise and leave `out` as it was.

    With `calibration`, uint8 `(pictures, tiles, side, side, 3)`, INT8 is static, which suits
    convolutions. Without, it is dynamic, which suits transformers.
    """
    network = network.eval()
    tiles = tiles_of(list(sample_photos().values()), network.geometry)
    with torch.no_grad():
        instances = network.backbone(torch.from_numpy(tiles))
        outputs = zip(POOLING.outputs, network.pooling(instances), strict=True)
        reference = {tensor.name: value.numpy() for tensor, value in outputs}
    manifest = Manifest(
        name=name,
        architecture=network.architecture,
        geometry=network.geometry,
        normalisation=network.normalisation,
        instances=instances.shape[1],
        width=instances.shape[2],
        categories=tuple(categories),
        policy=policy or Policy(),
        calibrated=calibrated,
        fp32_only=precision is Precision.FLOAT,
        provenance=dict(provenance),
        licence=licence,
    )
    with new_bundle(out) as folder:
        draft = Bundle(folder, manifest)
        np.savez_compressed(folder / files.REFERENCE, **{TILES.name: tiles}, **reference)
        save_model(network, str(folder / files.WEIGHTS))
        # safetensors makes its file private, and a server often runs as another user.
        shutil.copymode(folder / files.REFERENCE, folder / files.WEIGHTS)
        if intent:
            shutil.copyfile(intent, folder / files.INTENT)
        with phase("Exporting the ONNX graphs"):
            # Traced with two views and checked with one and with four, to prove the axis dynamic.
            examples = (torch.from_numpy(tiles[:2]), instances[:2])
            for step, example in zip(ENGINES, examples, strict=True):
                module = network.backbone if step is BACKBONE else network.pooling
                export_graph(step, module, example, manifest.dimensions, draft.graph(step))
            backbone, pooling = (OnnxRuntimeEngine(step, draft.graph(step)) for step in ENGINES)
            whole_batch = pooling.run_batch(backbone.run_batch({TILES.name: tiles}))
            _require_match(Deviation.between(whole_batch, reference))
            _require_match(reference_deviation(draft, backbone, pooling))
        if precision is not Precision.FLOAT:
            manifest = _with_int8(draft, backbone, pooling, precision, calibration, accept_int8)
        manifest = seal(folder, manifest).manifest
    return Bundle(out, manifest)


def tiles_of(paths: Sequence[Path], geometry: Geometry) -> Array:
    """uint8 `(len(paths), tiles, side, side, 3)`, of the view that stands for each file."""
    return geometry.split(np.stack([read_picture(path, geometry) for path in paths]))


def _require_match(deviation: Deviation) -> None:
    if not deviation.within(EXPORT_LIMIT):
        raise ModelError(f"the ONNX graphs differ from PyTorch: {deviation}", "export_mismatch")


def _with_int8(
    draft: Bundle,
    backbone: Stage,
    pooling: Stage,
    precision: Precision,
    calibration: Array | None,
    accept: AcceptInt8 | None,
) -> Manifest:
    graph = draft.folder / files.INT8_BACKBONE
    with phase("Quantising to INT8"):
        if calibration is None:
            quantise_dynamic(draft.graph(BACKBONE), graph)
        else:
            quantise_static(draft.graph(BACKBONE), graph, calibration)
        kind = "dynamic" if calibration is None else "static"
        manifest = draft.manifest.model_copy(update={"int8": kind})
        int8 = load_int8_backbone(Bundle(draft.folder, manifest), cores())
        deviation = reference_deviation(draft, int8, pooling)
    accurate = (
        accept(backbone, int8, pooling) if accept else deviation.within(REDUCED_PRECISION_LIMIT)
    )
    keep = accurate or precision is Precision.INT8
    console.print(
        f"INT8 against FP32 on sample photos: {deviation}; {'kept' if keep else 'dropped'}"
    )
    if not keep:
        graph.unlink()
        return draft.manifest
    return manifest.model_copy(update={"int8_deviation": deviation})
