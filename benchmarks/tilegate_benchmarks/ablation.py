"""The three ablations of Wu and Xie 2023 (Tables 4 to 6), on any labelled images."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import binomtest
from sklearn.metrics import f1_score, roc_auc_score

from tilegate.contract import Array
from tilegate.datasets.labelled import Labelled, read_labelled
from tilegate.datasets.passes import read_picture, run_over
from tilegate.decision.categories import Group
from tilegate.errors import InputError
from tilegate.system.progress import console
from tilegate_training.objective import embed
from tilegate_training.run import Run
from tilegate_training.train import train


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Mapping[str, Any]
    published_accuracy: float
    published_f1: float
    """Both at depth 152, on the paper's private images."""


VARIANTS = (
    Variant("full", {}, 0.9721, 0.972),
    Variant("no-se", {"se": False}, 0.9531, 0.953),
    Variant("max", {"pooling": "max"}, 0.9658, 0.964),
    Variant("average", {"pooling": "average"}, 0.9012, 0.895),
    Variant("binary", {"binary": True}, 0.9387, 0.934),
)


@dataclass(frozen=True)
class VariantResult:
    """Each `p` is the p-value of McNemar's test against the full model on the same images."""

    variant: Variant
    accuracy: float
    """Safe against unsafe, as in the paper, with the threshold at a risk of 0.5."""
    accuracy_p: float
    f1: float
    auc: float
    category_accuracy: float | None
    category_accuracy_p: float | None


@dataclass(frozen=True)
class _Predictions:
    """Each `(images,)`."""

    unsafe: Array
    risks: Array
    category_hits: Array

    @property
    def flagged(self) -> Array:
        return self.risks >= 0.5

    @property
    def correct(self) -> Array:
        hits: Array = self.flagged == self.unsafe
        return hits


def ablate(training: Path, test: Path, out: Path, **settings: Any) -> list[VariantResult]:
    """Train or resume each variant in a folder under `out`, and test it."""
    held_out = read_labelled(test, settings.get("categories"))
    if len({held_out.categories[e.label].group is Group.SAFE for e in held_out.examples}) < 2:
        raise InputError(f"{test} needs both safe and unsafe images")
    predictions = []
    for variant in VARIANTS:
        console.print(f"Variant {variant.name}")
        run = train(training, out / variant.name, resume=True, **settings, **variant.settings)
        predictions.append(_predict(run, held_out))
    full = predictions[0]
    return [_result(variant, own, full) for variant, own in zip(VARIANTS, predictions, strict=True)]


def _predict(run: Run, test: Labelled) -> _Predictions:
    config = run.config
    network = run.load_best()[0]

    @torch.no_grad()
    def probabilities(path: Path) -> Array:
        tiles = torch.from_numpy(config.geometry.split(read_picture(path, config.geometry)).copy())
        scores: Array = network.pooling(embed(network, tiles))[0][0].softmax(0).numpy()
        return scores

    judged = run_over([example.path for example in test.examples], probabilities)
    for skipped in judged.skipped:
        console.print(f"Skipped {skipped.path!r}: {skipped.message}")
    scores = np.stack(list(judged.results.values()))
    labels = np.array([config.output_of(test.examples[index].label) for index in judged.results])
    is_unsafe = np.array([category.group is not Group.SAFE for category in config.outputs])
    return _Predictions(is_unsafe[labels], scores[:, is_unsafe].sum(1), scores.argmax(1) == labels)


def _result(variant: Variant, own: _Predictions, full: _Predictions) -> VariantResult:
    binary = "binary" in variant.settings
    return VariantResult(
        variant,
        accuracy=float(own.correct.mean()),
        accuracy_p=mcnemar(own.correct, full.correct),
        f1=float(f1_score(own.unsafe, own.flagged)),
        auc=float(roc_auc_score(own.unsafe, own.risks)),
        category_accuracy=None if binary else float(own.category_hits.mean()),
        category_accuracy_p=None if binary else mcnemar(own.category_hits, full.category_hits),
    )


def mcnemar(first: Array, second: Array) -> float:
    """McNemar's exact two-sided p-value, from two models' `(images,)` masks of correct answers."""
    differing = int((first != second).sum())
    return float(binomtest(int((first & ~second).sum()), differing).pvalue) if differing else 1.0
