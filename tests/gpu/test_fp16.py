import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from tilegate.bundle import Bundle
from tilegate.bundle.writing import seal
from tilegate.contract import BACKBONE
from tilegate.runtimes.gpu import FP16_LIMIT
from tilegate_benchmarks.fp16 import fp16_deviation
from tilegate_cli.main import run
from tilegate_export.engines import simulated_backbone
from tilegate_export.fp16 import to_fp16


def graph(body, shape):
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 20]> g (float[{shape}] tiles) '
        f"=> (float[{shape}] instances) {{ {body} }}"
    )


def result_types(model):
    """The types that each kind of operator gives."""
    inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*inferred.value_info, *inferred.output)}
    found = {}
    for node in inferred.node:
        found.setdefault(node.op_type, set()).add(types[node.output[0]])
    return found


def test_a_trained_model_in_fp16_is_within_a_hundredth_on_100_photos(
    trained, write_crops, samples, tmp_path
):
    photos = sorted(write_crops(tmp_path, samples, 25, seed=1).iterdir())
    assert len(photos) == 100
    deviation = fp16_deviation(trained, photos)
    assert 1e-6 < deviation.probability <= 0.01  # FP32 in disguise would be under the first
    assert deviation.within(FP16_LIMIT)


def test_products_are_fp16_and_what_needs_range_is_not():
    types = result_types(
        to_fp16(
            graph(
                """
                weight = Constant <value = float[1, 1, 1, 1] {2}> ()
                axes = Constant <value = int64[2] {2, 3}> ()
                one = Constant <value = float[1] {1}> ()
                maps = Conv (tiles, weight)
                active = Relu (maps)
                mean = ReduceMean (active, axes)
                gated = Mul (maps, mean)
                normal = LayerNormalization (gated, one)
                instances = Softmax (normal)
                """,
                shape="views, 1, 300, 1",
            )
        )
    )
    assert types["Conv"] == types["Relu"] == types["Mul"] == {TensorProto.FLOAT16}
    for operator in ("ReduceMean", "LayerNormalization", "Softmax"):
        assert types[operator] == {TensorProto.FLOAT}


def test_the_simulation_rounds_each_tensor_as_numpy_s_float16_does():
    model = graph(
        """
        weight = Constant <value = float[1, 1] {1.2345678}> ()
        large = Constant <value = float {100.1}> ()
        product = MatMul (tiles, weight)
        raised = Add (product, large)
        instances = Sub (raised, large)
        """,
        shape="views, 1",
    )
    inputs = {"tiles": np.linspace(-9, 9, 1000, dtype=np.float32)[:, None]}
    (expected,) = ReferenceEvaluator(to_fp16(model)).run(None, inputs)
    (exact,) = ReferenceEvaluator(model).run(None, inputs)
    simulated = simulated_backbone(to_fp16(model)).run_batch(inputs)["instances"]
    np.testing.assert_array_equal(simulated, expected)
    assert np.abs(simulated - exact).max() > 0.02


@pytest.fixture(scope="module")
def overflowing(trained, tmp_path_factory):
    """The same function in FP32, but one map is 65,536 times as large. No weight overflows."""
    folder = shutil.copytree(trained.folder, tmp_path_factory.mktemp("overflow") / "bundle")
    model = onnx.load(trained.graph(BACKBONE))
    index, relu = next((i, n) for i, n in enumerate(model.graph.node) if n.op_type == "Relu")
    names = ["map", "up", "far up", "down", relu.output[0]]
    relu.output[0] = names[0]
    for step, factor in enumerate([256, 256, 1 / 256, 1 / 256]):
        model.graph.initializer.append(numpy_helper.from_array(np.float32(factor), f"by{step}"))
        node = onnx.helper.make_node("Mul", [names[step], f"by{step}"], [names[step + 1]])
        model.graph.node.insert(index + 1 + step, node)
    onnx.save(model, Bundle(folder, trained.manifest).graph(BACKBONE))
    return seal(folder, trained.manifest)


def test_a_graph_that_overflows_fails_the_check(overflowing, trained, samples, tmp_path, capsys):
    shutil.copy(samples["coffee"], tmp_path)
    assert run(["bench", "fp16", str(tmp_path), f"--model={trained.folder}"]) == 0
    assert run(["bench", "fp16", str(tmp_path), f"--model={overflowing.folder}"]) == 1
    assert capsys.readouterr().out.endswith("probabilities within nan\n")


def test_a_graph_that_overflows_gets_no_repository(overflowing, empty_cache, tmp_path, capsys):
    pytest.importorskip("tensorrt_rtx")
    out = tmp_path / "repository"
    assert run(["build", str(overflowing.folder), f"--out={out}", "--target=tensorrt"]) == 2
    assert "does not reproduce FP32" in capsys.readouterr().err
    assert not out.exists()
