"""The little of NVIDIA's driver API that finding a GPU and running a plan take."""

import ctypes
from dataclasses import dataclass
from functools import cache
from typing import Any

from tilegate.errors import SetupError

DEVICE = 0
"""One process uses one GPU. CUDA_VISIBLE_DEVICES says which."""


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str
    """Its compute capability, such as 9.0."""

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability})"


@cache
def find_gpu() -> Gpu | None:
    """Imports nothing on a machine without the driver."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    from cuda.bindings import driver

    try:
        call(driver.cuInit, 0)
        device = call(driver.cuDeviceGet, DEVICE)
    except SetupError:  # a driver with no GPU, or with all of them hidden
        return None
    attributes = driver.CUdevice_attribute
    major, minor = (
        call(driver.cuDeviceGetAttribute, attribute, device)
        for attribute in (
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    name = call(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
    return Gpu(name, f"{major}.{minor}")


def call(function: Any, *arguments: object) -> Any:
    """The result, if any, of a function of `cuda.bindings.driver`. Its failure is raised."""
    status, *results = function(*arguments)
    if status:
        raise SetupError(f"the GPU failed in {function.__name__}: {status.name}", "gpu")
    return results[0] if results else None
