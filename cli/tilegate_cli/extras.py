"""Naming the extra that a missing module belongs to."""

_EXTRAS = {
    "cpu": "onnxruntime openvino platformdirs msgpack",
    "server": "pytriton cryptography psutil prometheus_client",
    "export": "torch torchvision timm transformers onnx onnxsim safetensors skimage "
    "huggingface_hub",
    "train": "accelerate sklearn scipy tensorboard matplotlib",
    "gateway": "fastapi starlette uvicorn uvloop httptools python_multipart cachetools zstandard",
    "bench": "cpuinfo",
    "media": "av pypdfium2",
}


def explain_missing(error: ModuleNotFoundError) -> str:
    module = (error.name or "").partition(".")[0]
    extra = next((name for name, modules in _EXTRAS.items() if module in modules.split()), "all")
    return f"this needs {module}; install tilegate with the '{extra}' extra: tilegate[{extra}]"
