"""What a measurement ran on."""

import platform
from importlib import metadata

import cpuinfo

from tilegate.system.threads import cores

_EXTENSIONS = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8")
_PACKAGES = ("tilegate", "nvidia-pytriton", "openvino", "onnxruntime", "torch", "pillow", "numpy")


def describe_machine() -> dict[str, str]:
    processor = cpuinfo.get_cpu_info()
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    model = f"family {processor.get('family')}, model {processor.get('model')}"
    return {
        "processor": f"{processor.get('brand_raw', platform.machine())} ({model})",
        "cores": str(cores()),
        "extensions": " ".join(name for name in _EXTENSIONS if name in processor.get("flags", ())),
        "python": platform.python_version(),
        **{name: installed[name] for name in _PACKAGES if name in installed},
    }
