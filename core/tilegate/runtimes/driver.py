"""Finding the GPU through NVIDIA's driver library, which needs no Python package."""

import ctypes
from dataclasses import dataclass
from functools import cache

from tilegate.errors import SetupError

DEVICE = 0
"""One process uses one GPU. CUDA_VISIBLE_DEVICES says which."""

# From cuda.h.
_ERROR_NO_DEVICE = 100
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str
    """Its compute capability, such as 9.0."""

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability})"


@cache
def find_gpu() -> Gpu | None:
    """None if there is no driver, or it sees no GPU. A fault of the driver is a `SetupError`."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None

    def check(status: int) -> None:
        if status:
            name = ctypes.c_char_p()
            driver.cuGetErrorName(status, ctypes.byref(name))
            cause = name.value.decode() if name.value else f"error {status}"
            raise SetupError(f"the NVIDIA driver failed with {cause}", "gpu")

    if (status := driver.cuInit(0)) == _ERROR_NO_DEVICE:
        return None
    check(status)
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    check(driver.cuDeviceGet(ctypes.byref(device), DEVICE))
    check(driver.cuDeviceGetName(name, len(name), device))
    check(driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device))
    check(driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device))
    return Gpu(name.value.decode(), f"{major.value}.{minor.value}")
