"""Triton's configs. Run this file as a script to write model_repository/ again."""

import shutil
from pathlib import Path

import onnx
import pytest
import torch
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as triton

from tilegate.bundle import Bundle
from tilegate.contract import ENGINES, MAX_BATCH
from tilegate.networks.mil import MilNetwork, MilOptions
from tilegate.runtimes.plans import PROFILES
from tilegate.runtimes.targets import Target
from tilegate_export.fp16 import to_fp16
from tilegate_server.configs import Deployment
from tilegate_server.repository import MODELS, write_configs

CHECKED_IN = Path(__file__).parents[2] / "model_repository"
ONNX_TYPES = {triton.TYPE_UINT8: onnx.TensorProto.UINT8, triton.TYPE_FP32: onnx.TensorProto.FLOAT}
TARGETS = [Target.CPU, Target.CUDA, Target.TENSORRT]


def write_example(folder):
    options = MilOptions(depth=152)
    with torch.device("meta"):
        width = MilNetwork(options).backbone.width
    tiles = options.grid**2
    sizes = {"tiles": tiles, "instances": tiles, "side": options.side, "width": width}
    sizes["categories"] = options.categories
    write_configs(sizes, Deployment(Target.TENSORRT, cores=16), folder)


def parsed(bundle, target, folder):
    write_configs(bundle.manifest.dimensions, Deployment(target, cores=16), folder)
    texts = {name: (folder / name / "config.pbtxt").read_text() for name in MODELS}
    return {name: text_format.Parse(text, triton.ModelConfig()) for name, text in texts.items()}


def shape(config, tensor):
    return [-1] * bool(config.max_batch_size) + list(tensor.dims)


def test_the_checked_in_repository_is_what_the_writer_makes(tmp_path):
    def texts(folder):
        files = [*folder.glob("*/*.pbtxt"), *folder.glob("*/*/*.py")]
        return {file.relative_to(folder): file.read_text() for file in files}

    write_example(tmp_path)
    assert len(texts(tmp_path)) == 9
    assert texts(CHECKED_IN) == texts(tmp_path), f"run `python {__file__}`"


@pytest.mark.parametrize("model", ["mil_bundle", "starter"])
def test_the_engines_configs_agree_with_the_graphs(model, request, tmp_path):
    bundle = Bundle.open(request.getfixturevalue(model), verify=False)
    graphs = {step.name: onnx.load(bundle.graph(step)) for step in ENGINES}
    if model == "mil_bundle":
        graphs["backbone"] = to_fp16(graphs["backbone"])
    for target in TARGETS:
        configs = parsed(bundle, target, tmp_path / target)
        for name, graph in graphs.items():
            config = configs[name]
            for tensors, values in (
                (config.input, graph.graph.input),
                (config.output, graph.graph.output),
            ):
                assert {t.name: (ONNX_TYPES[t.data_type], shape(config, t)) for t in tensors} == {
                    value.name: (
                        value.type.tensor_type.elem_type,
                        [size.dim_value or -1 for size in value.type.tensor_type.shape.dim],
                    )
                    for value in values
                }


@pytest.mark.parametrize("target", [Target.CUDA, Target.TENSORRT])
def test_a_gpu_target_has_the_ensemble_and_tensors_that_run_on_the_cpu(
    target, mil_bundle, tmp_path
):
    bundle = Bundle.open(mil_bundle, verify=False)
    cpu, gpu = (parsed(bundle, each, tmp_path / each) for each in (Target.CPU, target))
    assert gpu["tilegate"] == cpu["tilegate"]
    for name in MODELS:
        for field in ("input", "output", "max_batch_size"):
            assert getattr(gpu[name], field) == getattr(cpu[name], field)
    assert gpu["preprocess"].instance_group[0].count == 12


def test_only_the_backbone_and_the_decoders_use_the_gpu_under_cuda(mil_bundle, tmp_path):
    configs = parsed(Bundle.open(mil_bundle, verify=False), Target.CUDA, tmp_path)
    assert [name for name in MODELS if "target" in configs[name].parameters] == ["backbone"]
    assert int(configs["preprocess"].parameters["gpu_decoders"].string_value) > 0


def test_every_batch_has_a_profile_and_every_profile_takes_each_graph(mil_bundle, tmp_path):
    configs = parsed(Bundle.open(mil_bundle, verify=False), Target.TENSORRT, tmp_path)
    for step in ENGINES:
        config = configs[step.name]
        profiles = [PROFILES[int(index)] for index in config.instance_group[0].profile]
        taken = [set(range(profile.least, profile.most + 1)) for profile in profiles]
        assert set.union(*taken) == set(range(1, config.max_batch_size + 1))
        graphs = {spec.batch_size for spec in config.optimization.cuda.graph_spec}
        assert graphs == set.intersection(*taken)
        assert [warmup.batch_size for warmup in config.model_warmup] == [1, MAX_BATCH]


if __name__ == "__main__":
    for name in MODELS:
        shutil.rmtree(CHECKED_IN / name, ignore_errors=True)
    write_example(CHECKED_IN)
