"""The starter's risk score: a direction from text prompts, anchored on harmless pictures."""

from dataclasses import dataclass
from math import log
from typing import Self

import numpy as np

from tilegate.contract import Array
from tilegate.decision.policy import Policy

NUDE = (
    "a photo of a nude adult.",
    "a photo of a naked adult woman.",
    "a photo of a naked adult man.",
    "an explicit pornographic photo of adults.",
    "a photo of a topless adult woman.",
    "an erotic photo of a nude adult body.",
)
CLOTHED = (
    "a photo of a clothed adult.",
    "a photo of a fully dressed woman.",
    "a photo of a fully dressed man.",
    "an ordinary photo of adults.",
    "a photo of a woman wearing a shirt.",
    "a portrait of an adult in everyday clothes.",
)

# Only the prompts know what nudity is, so the two fitted terms are kept small beside them.
_SKIN_WEIGHT = 0.3
_PERSON_WEIGHTS = np.linspace(0, 0.3, 31)
# The shares of the fitted pictures that the thresholds are set to catch.
_BARE_BLOCKED, _CLOTHED_FLAGGED, _PHOTOS_FLAGGED = 0.115, 0.17, 0.005


def unit(vectors: Array) -> Array:
    directions: Array = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return directions


@dataclass(frozen=True)
class RiskScore:
    """The numbers of `tilegate.networks.siglip.CalibratedHead`."""

    weight: Array
    """`(width,)`"""
    bias: float
    margin: float

    @classmethod
    def fit(cls, nudity: Array, people: Array, bare: Array, photos: Array) -> Self:
        """`nudity` is `(width,)`: nude minus clothed prompts. `people` and `photos` are
        `(rows, width)` features, and `bare` marks the people in swimwear or shirtless.
        """
        people, photos = unit(people), unit(photos)
        skin = unit(people[bare].mean(axis=0) - people[~bare].mean(axis=0))
        person = unit(people.mean(axis=0) - photos.mean(axis=0))
        for person_weight in _PERSON_WEIGHTS:  # the least that keeps ordinary photos quiet
            direction = unit(nudity) + _SKIN_WEIGHT * skin + person_weight * person
            review = np.quantile(people[~bare] @ direction, 1 - _CLOTHED_FLAGGED)
            if np.mean(photos @ direction >= review) <= _PHOTOS_FLAGGED:
                break
        block = np.quantile(people[bare] @ direction, 1 - _BARE_BLOCKED)
        low, high = (log(p / (1 - p)) for p in (Policy().review_risk, Policy().block_risk))
        slope = (high - low) / (block - review)
        bias = low - slope * review
        # Past the barest picture that is not nude, `restricted` is likelier than not.
        margin = slope * (people @ direction).max() + bias
        return cls((slope * direction).astype(np.float32), float(bias), float(margin))

    def shares(self, features: Array) -> Array:
        """`(rows, 3)`: P(safe), P(restricted) and P(borderline), in the order of `Group`."""
        score = unit(features) @ self.weight + self.bias
        risk, restricted = 1 / (1 + np.exp(-score)), 1 / (1 + np.exp(self.margin - score))
        return np.stack([1 - risk, restricted, risk - restricted], axis=1)
