import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from harness import noise_animation, noise_jpeg
from tilegate import Moderator, TilegateError
from tilegate.bundle import INT8_BACKBONE, Bundle
from tilegate.bundle.deviation import Deviation
from tilegate.bundle.writing import seal


@pytest.fixture(scope="module")
def moderator(mil_bundle):
    with Moderator(mil_bundle) as moderator:
        yield moderator


def test_many_images_come_back_in_order_and_a_bad_one_fails_alone(moderator, tmp_path):
    images = [noise_jpeg(1), b"<html>", noise_jpeg(2), b"", tmp_path / "gone.jpg", noise_jpeg(3)]
    outcomes = moderator.classify_many(images)
    reasons = [o.reason if isinstance(o, TilegateError) else None for o in outcomes]
    assert reasons == [None, "not_an_image", None, "empty", "no_file", None]
    assert [outcomes[i] for i in (0, 2, 5)] == [moderator.classify(images[i]) for i in (0, 2, 5)]
    assert outcomes[0].scores != outcomes[2].scores


def test_images_that_share_a_batch_get_the_verdicts_that_they_get_alone(moderator):
    images = [noise_animation(*range(seed, seed + 1 + seed % 3)) for seed in range(9)]
    assert moderator.classify_many(images) == [moderator.classify(image) for image in images]


def test_a_stream_reads_only_a_few_images_ahead(moderator):
    images = iter([noise_jpeg(1)] * 100)
    next(moderator.classify_each(images))
    assert len(list(images)) >= 100 - 2 * moderator.concurrency


def test_a_file_past_the_limit_is_refused(moderator, tmp_path):
    with (huge := tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(TilegateError, match="over 64 MiB"):
        moderator.classify(huge)


def test_an_int8_backbone_that_is_wrong_on_this_processor_is_not_used(
    moderator, mil_bundle, tmp_path, caplog
):
    folder = shutil.copytree(mil_bundle, tmp_path / "bundle")
    model = onnx.load(folder / "backbone.onnx")
    for weights in (w for w in model.graph.initializer if len(w.dims) == 4):
        saturated = np.minimum(onnx.numpy_helper.to_array(weights), 0.01)
        weights.CopyFrom(onnx.numpy_helper.from_array(saturated, weights.name))
    onnx.save(model, folder / INT8_BACKBONE)
    claim = {"int8": "static", "int8_deviation": Deviation(0.999, 0.001)}
    seal(folder, Bundle.open(folder).manifest.model_copy(update=claim))
    with Moderator(folder) as other:
        assert "INT8" not in other.engines[0].description
        assert other.classify(noise_jpeg(1)).scores == moderator.classify(noise_jpeg(1)).scores
    assert "INT8 is not used on this processor" in caplog.text


def test_judging_loads_no_torch_and_no_telemetry(mil_bundle, samples, tmp_path):
    program = f"""
import os, sys, pathlib, tilegate
tilegate.Moderator({str(mil_bundle)!r}).classify(pathlib.Path({str(samples["coffee"])!r}))
assert {{"openvino", "onnxruntime"}} <= set(sys.modules)
assert not {{"torch", "openvino_telemetry"}} & set(sys.modules)
"""
    # Both runtimes' telemetry starts by leaving a device id in the home folder.
    (home := tmp_path / "home").mkdir()
    environment = {"HOME": str(home), "TILEGATE_CACHE": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)
    assert list(home.iterdir()) == []
