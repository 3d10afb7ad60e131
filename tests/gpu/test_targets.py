import subprocess
import sys

import pytest

from tilegate import Moderator
from tilegate.errors import SetupError
from tilegate.runtimes.driver import Gpu, find_gpu
from tilegate.target import Target
from tilegate_cli.main import run
from tilegate_export.targets import choose_target

without_gpu = pytest.mark.skipif(find_gpu() is not None, reason="this machine has a GPU")


@without_gpu
@pytest.mark.parametrize("target", ["cuda", "tensorrt"])
def test_a_gpu_target_never_falls_back(target, mil_bundle, capsys):
    with pytest.raises(SetupError, match=f"the {target} target is not available: no NVIDIA GPU"):
        Moderator(mil_bundle, target=target)
    assert run(["serve", f"--model={mil_bundle}", f"--target={target}", "--port=0"]) == 2
    assert f"error: the {target} target is not available" in capsys.readouterr().err


@without_gpu
def test_auto_says_once_that_it_picked_the_cpu(mil_bundle, capsys):
    Moderator(mil_bundle, target="auto").close()
    assert capsys.readouterr().err == "Using the cpu target (no NVIDIA GPU was found)\n"


@without_gpu
def test_choosing_imports_no_gpu_library():
    code = """
import sys
from tilegate.target import Target
from tilegate_export import repository, targets
targets.choose_target(Target.AUTO, has_tensorrt_backend=True)
print([name for name in sys.modules if name.startswith(("torch", "tensorrt", "onnx"))])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@without_gpu
def test_the_gpu_benchmark_says_that_it_needs_a_gpu(capsys):
    assert run(["bench", "gpu"]) == 2
    assert "no NVIDIA GPU" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("library", "backend", "torch_works", "chosen", "said"),
    [
        ("tensorrt", True, True, "tensorrt", "on NVIDIA L4"),
        ("tensorrt", False, True, "cuda", "no TensorRT backend"),
        ("tensorrt-rtx", True, True, "cuda", "not loadable"),
        (None, True, False, "cpu", "cannot use this GPU"),
    ],
)
def test_beside_a_gpu_auto_picks_the_best_that_works(
    library, backend, torch_works, chosen, said, monkeypatch, capsys
):
    monkeypatch.setattr("tilegate.runtimes.choice.find_gpu", lambda: Gpu("NVIDIA L4", "8.9"))
    monkeypatch.setattr("tilegate_export.targets.installed_library", lambda: library)
    monkeypatch.setattr("torch.cuda.is_available", lambda: torch_works)
    assert choose_target(Target.AUTO, has_tensorrt_backend=backend) == chosen
    message = capsys.readouterr().err
    assert message.startswith(f"Using the {chosen} target")
    assert said in message
    if chosen != "tensorrt":
        with pytest.raises(SetupError):
            choose_target(Target.TENSORRT, has_tensorrt_backend=backend)
