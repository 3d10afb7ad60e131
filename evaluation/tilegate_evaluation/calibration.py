"""A policy whose scores are probabilities, and whose false-block rate the user chose."""

import shutil
from dataclasses import dataclass
from math import ceil, log, log1p, nextafter
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from scipy.stats import binom

from tilegate.bundle import Bundle
from tilegate.contract import Array
from tilegate.datasets.labelled import Labelled
from tilegate.datasets.passes import Skipped
from tilegate.decision.categories import Group
from tilegate.decision.decide import decide
from tilegate.decision.evidence import Evidence
from tilegate.decision.policy import Policy, Rules
from tilegate.decision.policy_file import edit_policy, write_policy
from tilegate.decision.verdict import Action
from tilegate.errors import InputError
from tilegate.files.outputs import check_file, new_file
from tilegate.moderator import Moderator
from tilegate_evaluation.metrics import CONFIDENCE, Detection
from tilegate_evaluation.scoring import score_examples

_FITTED_KEYS = {"rule", "temperature", "block_restricted", "block_risk"}
_TEMPERATURES = (0.01, 100.0)


@dataclass(frozen=True)
class Calibration:
    rules: Rules
    temperature_fitted: bool
    """False when every image is safe, because one class cannot determine a temperature."""
    blocked: Detection
    """Under the new rules, on the images that it was fitted to. So is `flagged`."""
    flagged: Detection
    skipped: tuple[Skipped, ...]


def starting_policy(
    bundle: Bundle, policy_file: Path | None, profile: str | None, out: Path
) -> Policy:
    """The policy that `save` will change: that of `out` if it exists, else of `policy_file`."""
    if not out.is_file() or not out.stat().st_size:
        check_file(out)
        return bundle.policy(policy_file)
    policy = bundle.policy(out)
    if policy_file:
        given = bundle.policy().overlaid(Policy.read(policy_file))
        if _other_keys(given, profile) != _other_keys(policy, profile):
            raise InputError(
                f"{out} exists, and its other keys differ from those of {policy_file}; "
                "leave out --policy to edit it, or name another file"
            )
    return policy


def _other_keys(policy: Policy, profile: str | None) -> dict[str, Any]:
    keys = policy.model_dump()
    table = keys if profile is None else keys.get("profiles", {}).get(profile, {})
    for key in _FITTED_KEYS:
        table.pop(key, None)
    return keys


def save(
    rules: Rules, profile: str | None, policy: Policy, policy_file: Path | None, out: Path
) -> None:
    """Set the fitted keys in `out`. A new file starts as a copy of `policy_file` or `policy`."""
    if not out.exists() or not out.stat().st_size:
        with new_file(out) as draft:
            if policy_file:
                shutil.copyfile(policy_file, draft)
            else:
                write_policy(draft, policy)
    edit_policy(out, rules.model_dump(include=_FITTED_KEYS), profile)


def calibrate(
    moderator: Moderator, data: Labelled, false_block_rate: float, profile: str | None = None
) -> Calibration:
    rules = moderator.policy.rules(profile).overlaid(Rules(rule="default"))
    is_unsafe = np.array([category.group is not Group.SAFE for category in data.categories])
    labels = np.array([example.label for example in data.examples])
    allowed_false_blocks(int(sum(~is_unsafe[labels])), false_block_rate)  # before the long pass

    judged = score_examples(moderator, data)
    images, labels = list(judged.results.values()), labels[list(judged.results)]
    unsafe = is_unsafe[labels]
    if unsafe.any():
        logits = np.array([_riskiest_view(image, rules)[0] for image in images])
        rules = rules.overlaid(Rules(temperature=fit_temperature(logits, labels)))
    risks = np.array([_riskiest_view(image, rules)[1] for image in images])
    threshold = block_threshold(risks[~unsafe], false_block_rate)
    rules = rules.overlaid(Rules(block_restricted=threshold, block_risk=threshold))

    actions = np.array([decide(image, rules).action for image in images])
    return Calibration(
        rules,
        bool(unsafe.any()),
        Detection.of(unsafe, actions == Action.BLOCK),
        Detection.of(unsafe, actions != Action.ALLOW),
        judged.skipped,
    )


def _riskiest_view(evidence: Evidence, rules: Rules) -> tuple[tuple[float, ...], float]:
    """Its logits and its risk. Under rules that block every view, that view decides."""
    verdict = decide(evidence, rules.overlaid(Rules(block_risk=0)))
    return next(view.logits for view in evidence.views if view.name == verdict.view), verdict.risk


def fit_temperature(logits: Array, labels: Array) -> float:
    """Fit by maximum likelihood to `(images, categories)` logits and `(images,)` labels."""
    # Label smoothing by one image's weight. Without it, a perfect model's temperature would be 0.
    smoothing = 1 / (len(labels) + 1)
    targets = (1 - smoothing) * np.eye(logits.shape[1])[labels] + smoothing / logits.shape[1]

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
    threshold = nextafter(float(highest_passed), 2)
    if threshold > 1:
        raise InputError(
            f"no threshold gives a false-block rate of {100 * rate:g}%, because too many safe "
            "images have a risk of 1; check their labels with `tilegate evaluate`"
        )
    return threshold
