"""The worst-case time that the `intent_svm` stage takes for one image."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from tilegate.bundle import INTENT, Bundle
from tilegate.bundle.manifest import Manifest
from tilegate.contract import FEATURES
from tilegate.stages import IntentSvm
from tilegate_training.intent import RECIPES, Labels
from tilegate_training.intent.layers import fit_layers
from tilegate_training.intent.questions import LAYERS


def stage_times_ms(pictures: int, width: int, calls: int = 2000) -> tuple[float, float]:
    """The median and the 99th percentile.

    Random labels make every picture a support vector.
    """
    random = np.random.default_rng(0)
    features = random.normal(size=(pictures, width)).astype(np.float32)
    answers = {
        name: random.integers([len(q.values) for q in questions], size=(pictures, len(questions)))
        for name, questions in LAYERS.items()
    }
    hierarchy = fit_layers(features, Labels(answers, np.arange(pictures)), RECIPES["default"])
    with tempfile.TemporaryDirectory() as folder:
        hierarchy.save(Path(folder, INTENT))
        read_by_stage: dict[str, Any] = {"width": width, "files": {INTENT: ""}}
        stage = IntentSvm(Bundle(Path(folder), Manifest.model_construct(**read_by_stage)))

    times = []
    for call in range(calls):
        tensors = {FEATURES.name: features[None, call % pictures]}
        start = time.perf_counter()
        stage(tensors)
        times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times)), float(np.percentile(times, 99))
