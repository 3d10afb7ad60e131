import os
import shutil
import subprocess
import sys

import pytest

from tilegate import Moderator
from tilegate.bundle import Bundle
from tilegate.errors import SetupError
from tilegate.runtimes.driver import Gpu, find_gpu
from tilegate.runtimes.targets import Target, choose_target
from tilegate_cli.main import run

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
from tilegate.runtimes.targets import Target, choose_target
from tilegate_server import repository
choose_target(Target.AUTO, None, "Triton")
print([name for name in sys.modules if name.startswith(("torch", "tensorrt", "onnx"))])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@without_gpu
def test_the_gpu_benchmark_says_that_it_needs_a_gpu(mil_bundle, capsys):
    assert run(["bench", "gpu", f"--model={mil_bundle}"]) == 2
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
    library, backend, torch_works, chosen, said, mil_bundle, monkeypatch, capsys
):
    monkeypatch.setattr("tilegate.runtimes.targets.find_gpu", lambda: Gpu("NVIDIA L4", "8.9"))
    monkeypatch.setattr("tilegate.runtimes.plans.installed_library", lambda: library)
    monkeypatch.setattr("torch.cuda.is_available", lambda: torch_works)
    bundle, host = Bundle.open(mil_bundle), "Triton" if backend else "embedded Triton"
    assert choose_target(Target.AUTO, bundle, host) == chosen
    message = capsys.readouterr().err
    assert message.startswith(f"Using the {chosen} target")
    assert said in message
    if chosen != "tensorrt":
        with pytest.raises(SetupError):
            choose_target(Target.TENSORRT, bundle, host)


DRIVER = """
#include <string.h>
int cuInit(int flags) { return STATUS; }
int cuGetErrorName(int code, char **name) { *name = "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int length, int device) { strcpy(name, "NVIDIA L4"); return 0; }
int cuDeviceGetAttribute(int *value, int key, int device) { *value = key == 75 ? 8 : 9; return 0; }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
@pytest.mark.parametrize(
    ("status", "said"),
    [
        (0, "no TensorRT backend; run the container; PyTorch is not installed"),
        (100, "no NVIDIA GPU was found"),
        (803, "the NVIDIA driver failed with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
    ],
)
def test_a_host_with_a_driver_needs_no_bindings_and_a_fault_is_named(status, said, tmp_path):
    """A stand-in libcuda answers, since the real one needs a GPU."""
    build = ["cc", "-shared", "-fPIC", f"-DSTATUS={status}", "-xc", "-", "-o", "libcuda.so.1"]
    subprocess.run(build, input=DRIVER, text=True, cwd=tmp_path, check=True)
    code = f"""
import sys
sys.modules["cuda"] = sys.modules["torch"] = None
from tilegate.runtimes.targets import Target, choose_target, find_gpu
assert choose_target(Target.AUTO, None, "embedded Triton") == "cpu"
assert {status} or str(find_gpu()) == "NVIDIA L4 (compute capability 8.9)"
"""
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.returncode, said in done.stderr.decode()) == (0, True), done.stderr
