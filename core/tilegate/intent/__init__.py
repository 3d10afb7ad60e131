"""The intent hierarchy of Ganguly, Mofrad and Kovashka (2017), evaluated in NumPy alone.

`tilegate_training.intent` fits it.
"""

from tilegate.intent.hierarchy import Hierarchy, Wiring, inputs_above, unit_features
from tilegate.intent.layer import Kernel, Layer, Projection, Question

__all__ = [
    "Hierarchy",
    "Kernel",
    "Layer",
    "Projection",
    "Question",
    "Wiring",
    "inputs_above",
    "unit_features",
]
