"""The hardware that the two engines can be built for."""

from enum import StrEnum


class Target(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    TENSORRT = "tensorrt"
