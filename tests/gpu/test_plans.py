import json
import shutil

import onnx
import pytest

from tilegate import Moderator
from tilegate.bundle import Bundle
from tilegate.contract import BACKBONE, ENGINES, POOLING
from tilegate.errors import ModelError, SetupError
from tilegate.runtimes.driver import Gpu, find_gpu
from tilegate.runtimes.plans import PLAN, RECORD, RTX, Plan, Platform, installed_library
from tilegate_cli.main import run
from tilegate_export.engines import provide_plan
from tilegate_export.plan_builder import build_plan

pytestmark = [
    pytest.mark.skipif(
        installed_library() != RTX or find_gpu() is not None,
        reason="these build with tensorrt-rtx, on a machine with no GPU",
    ),
    pytest.mark.usefixtures("empty_cache"),
    pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops"),
]
H100, L4 = Gpu("NVIDIA H100 PCIe", "9.0"), Gpu("NVIDIA L4", "8.9")


def build(bundle, out):
    assert run(["build", str(bundle.folder), f"--out={out}", "--target=tensorrt"]) == 0
    return (out / "backbone/1" / PLAN).stat().st_size / bundle.graph(BACKBONE).stat().st_size


def record_as(plan, **platform):
    plan.write((plan.folder / PLAN).read_bytes(), Platform.here().model_copy(update=platform), None)


def test_a_trained_model_builds_to_about_half_its_size(trained, tmp_path, capsys):
    # Each profile adds 2.8 MB of kernel source to the 22.5 MB of weights.
    assert 0.5 < build(trained, tmp_path / "models") < 0.65
    said = capsys.readouterr().err
    assert "not loadable by Triton's TensorRT backend" in said
    assert "have not been run" in said
    for step in ENGINES:
        version = tmp_path / "models" / step.name / "1"
        assert Plan(version).mismatch(Platform.here()) is None
        record = json.loads((version / RECORD).read_text())
        assert record["platform"] == {
            "gpu": None,
            "library": RTX,
            "version": Platform.here().version,
        }
        assert record["deviation"] is None
    assert (tmp_path / "models/tilegate/1/manifest.json").exists()


def test_the_starter_builds_to_about_half_its_size(starter, tmp_path):
    assert 0.5 < build(Bundle.open(starter), tmp_path / "models") < 0.55


def test_a_plan_is_kept_until_it_does_not_fit(trained, capsys):
    plan = Plan.cached(POOLING, trained)
    provide_plan(POOLING, trained)
    assert "Building" in capsys.readouterr().err
    provide_plan(POOLING, trained)
    assert capsys.readouterr().err == ""
    for reason, spoil in {
        "on NVIDIA L4 (compute capability 8.9)": lambda: record_as(plan, gpu=L4),
        "built with tensorrt 10.3": lambda: record_as(plan, library="tensorrt", version="10.3"),
        "does not match its hash": lambda: (plan.folder / PLAN).write_bytes(b"cut short"),
        "its record is damaged": lambda: (plan.folder / RECORD).write_text("{"),
    }.items():
        spoil()
        provide_plan(POOLING, trained)
        assert reason in capsys.readouterr().err
        assert plan.mismatch(Platform.here()) is None


def test_a_plan_of_another_gpu_is_refused_with_the_reason(trained, monkeypatch):
    provide_plan(POOLING, trained)
    plan = Plan.cached(BACKBONE, trained)
    shutil.copytree(Plan.cached(POOLING, trained).folder, plan.folder)
    record_as(plan, gpu=L4)
    for module in ("targets", "plans"):
        monkeypatch.setattr(f"tilegate.runtimes.{module}.find_gpu", lambda: H100)
    with pytest.raises(SetupError, match=r"tilegate build.* on NVIDIA L4 .* this is .* H100"):
        Moderator(trained.folder, target="tensorrt")


def test_the_parser_s_error_names_the_operator(trained, tmp_path):
    model = onnx.load(trained.graph(POOLING))
    node = next(node for node in model.graph.node if node.op_type == "Tanh")
    node.op_type, node.name = "Wobble", "gate"
    sizes = trained.manifest.dimensions
    with pytest.raises(ModelError, match=r"attention_pooling graph: .* at 'gate' \(Wobble\): "):
        build_plan(POOLING, model.SerializeToString(), sizes, tmp_path / "timings")
