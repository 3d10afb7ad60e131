"""The two libraries that can call nvJPEG, behind one interface. Each also runs on a CPU."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np

from tilegate.contract import Array

DeviceArray = Any
"""A PyTorch tensor or a CuPy array. Both have `shape` and `@`."""


class JpegLibrary(Protocol):
    name: str

    def decode(self, streams: Sequence[bytes]) -> list[DeviceArray | None]:
        """uint8 `(3, height, width)` for each stream, or None where the decoder refuses it."""

    def floats(self, array: DeviceArray | Array) -> DeviceArray:
        """As float32 on the device."""

    def download(self, pictures: Sequence[DeviceArray]) -> Array:
        """Float `(3, size, size)` pictures to uint8 `(pictures, size, size, 3)` on the host."""


def installed_library() -> JpegLibrary:
    """Raises `ImportError` if there is neither. The container has nvImageCodec and no PyTorch."""
    has_nvimgcodec = all(map(find_spec, ("cupy", "nvidia", "nvidia.nvimgcodec")))
    return NvImageCodec() if has_nvimgcodec else Torchvision()


class Torchvision:
    name = "torchvision"

    def __init__(self, on_gpu: bool = True) -> None:
        self._torch, self._io = import_module("torch"), import_module("torchvision.io")
        self._device = "cuda" if on_gpu else "cpu"

    def decode(self, streams: Sequence[bytes]) -> list[DeviceArray | None]:
        torch, io = self._torch, self._io
        files = [torch.frombuffer(bytearray(stream), dtype=torch.uint8) for stream in streams]
        try:
            return list(io.decode_jpeg(files, io.ImageReadMode.RGB, self._device))
        except RuntimeError:  # one bad file fails the whole call
            return [self.decode([stream])[0] for stream in streams] if streams[1:] else [None]

    def floats(self, array: DeviceArray | Array) -> DeviceArray:
        return self._torch.as_tensor(array, device=self._device).float()

    def download(self, pictures: Sequence[DeviceArray]) -> Array:
        pixels = self._torch.stack(list(pictures)).round_().clamp_(0, 255).byte()
        return np.asarray(pixels.permute(0, 2, 3, 1).contiguous().cpu())


class NvImageCodec:
    name = "nvImageCodec"

    def __init__(self, on_gpu: bool = True) -> None:
        codec = import_module("nvidia.nvimgcodec")
        self._arrays = import_module("cupy") if on_gpu else np
        kinds = codec.BackendKind
        self._decoder = (
            codec.Decoder(backends=[kinds.HW_GPU_ONLY, kinds.GPU_ONLY, kinds.HYBRID_CPU_GPU])
            if on_gpu
            else codec.Decoder(device_id=-99999, backends=[kinds.CPU_ONLY])  # its id for the CPU
        )
        self._planar_rgb = codec.DecodeParams(sample_format=codec.SampleFormat.P_RGB)

    def decode(self, streams: Sequence[bytes]) -> list[DeviceArray | None]:
        images = self._decoder.decode(list(streams), params=self._planar_rgb)
        return [None if image is None else self._arrays.asarray(image) for image in images]

    def floats(self, array: DeviceArray | Array) -> DeviceArray:
        return self._arrays.asarray(array, np.float32)

    def download(self, pictures: Sequence[DeviceArray]) -> Array:
        pixels = self._arrays.stack(pictures).round().clip(0, 255).transpose(0, 2, 3, 1)
        pixels = pixels.astype(np.uint8, order="C")
        return np.asarray(pixels if self._arrays is np else pixels.get())
