"""Whether a bundle gets an INT8 backbone."""

from enum import StrEnum


class Precision(StrEnum):
    AUTO = "auto"
    """INT8 if it stays close enough to FP32."""
    INT8 = "int8"
    FLOAT = "float"
    """FP32 on every processor."""
