"""A policy whose scores are probabilities, and whose false-block rate the user chose."""

from dataclasses import dataclass
from math import ceil, log, log1p, nextafter
from pathlib import Path

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from scipy.stats import binom

from tilegate.categories import Group
from tilegate.contract import LOGITS, THRESHOLD, Array, Tensors
from tilegate.errors import InputError
from tilegate.moderator import Moderator
from tilegate.policy import Policy
from tilegate.scores import softmax
from tilegate.stages import Threshold
from tilegate.verdict import Action
from tilegate_training.assess.metrics import CONFIDENCE, Detection
from tilegate_training.assess.running import Skipped, run_over
from tilegate_training.data import Labelled

_TEMPERATURES = (0.01, 100.0)


@dataclass(frozen=True)
class Calibration:
    policy: Policy
    temperature_fitted: bool
    """False when every image is safe, which says nothing about how sure the model should be."""
    blocked: Detection
    """Under the new policy, on the images that it was fitted to. So is `flagged`."""
    flagged: Detection
    skipped: tuple[Skipped, ...]


def calibrate(moderator: Moderator, data: Labelled, false_block_rate: float) -> Calibration:
    is_unsafe = np.array([category.group is not Group.SAFE for category in data.categories])
    labels = np.array([example.label for example in data.examples])
    allowed_false_blocks(int(sum(~is_unsafe[labels])), false_block_rate)  # before the long pass

    def outputs(path: Path) -> Tensors:
        tensors = moderator.tensors(path)
        return {tensor.name: tensors[tensor.name].copy() for tensor in THRESHOLD.inputs}

    judged = run_over([example.path for example in data.examples], outputs)
    images, labels = list(judged.results.values()), labels[list(judged.results)]
    unsafe = is_unsafe[labels]

    temperature = moderator.policy.temperature
    if unsafe.any():
        views = [image[LOGITS.name] for image in images]
        riskiest = [v[(softmax(v, temperature) @ is_unsafe).argmax()] for v in views]
        temperature = fit_temperature(np.array(riskiest), labels)

    risks = np.array([(softmax(i[LOGITS.name], temperature) @ is_unsafe).max() for i in images])
    threshold = block_threshold(risks[~unsafe], false_block_rate)
    policy = moderator.policy.model_copy(
        update={
            "rule": "default",
            "temperature": temperature,
            "block_restricted": threshold,
            "block_risk": threshold,
        }
    )
    judge = Threshold(moderator.bundle, policy).judge
    actions = np.array([judge(image).action for image in images])
    return Calibration(
        policy,
        bool(unsafe.any()),
        Detection.of(unsafe, actions == Action.BLOCK),
        Detection.of(unsafe, actions != Action.ALLOW),
        judged.skipped,
    )


def fit_temperature(logits: Array, labels: Array) -> float:
    """The likeliest temperature for `(images, categories)` logits and `(images,)` labels."""
    # One image's worth of doubt, or a model that makes no mistake here would get zero.
    doubt = 1 / (len(labels) + 1)
    targets = (1 - doubt) * np.eye(logits.shape[1])[labels] + doubt / logits.shape[1]

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    logits = logits.astype(np.float64)
    best = minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded").x
    return float(f"{np.exp(best):.4g}")


def allowed_false_blocks(safe_images: int, rate: float) -> int:
    """The most that may be blocked while the true rate stays within `rate`, at `CONFIDENCE`."""
    chances = binom.cdf(np.arange(safe_images), safe_images, rate)
    allowed = int(np.sum(chances <= 1 - CONFIDENCE)) - 1
    if allowed < 0:
        needed = ceil(log(1 - CONFIDENCE) / log1p(-rate))
        raise InputError(
            f"too few images for a false-block rate of {100 * rate:g}%: that needs at least "
            f"{needed} safe ones, and there are {safe_images}; add more or ask for a higher rate",
            "too_few_images",
        )
    return allowed


def block_threshold(safe_risks: Array, rate: float) -> float:
    """The lowest threshold on the risk that keeps to `rate`, given `(images,)` safe ones' risks."""
    highest_passed = np.sort(safe_risks)[::-1][allowed_false_blocks(len(safe_risks), rate)]
    # The margin is for the policy's own sum of the same scores, which rounds differently.
    threshold = nextafter(float(highest_passed) * (1 + 1e-12), 2)
    if threshold > 1:
        raise InputError(
            f"no threshold gives a false-block rate of {100 * rate:g}%, because too many safe "
            "images have a risk of 1; check their labels with `tilegate evaluate`"
        )
    return threshold
