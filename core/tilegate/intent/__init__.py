"""The intent hierarchy of Ganguly, Mofrad and Kovashka (2017), evaluated in NumPy alone.

`tilegate_training.intent` fits it.
"""

from tilegate.intent.hierarchy import Hierarchy, Wiring, next_layer_inputs, power_normalise
from tilegate.intent.layer import Kernel, Layer, Projection, Question

__all__ = [
    "Hierarchy",
    "Kernel",
    "Layer",
    "Projection",
    "Question",
    "Wiring",
    "next_layer_inputs",
    "power_normalise",
]
