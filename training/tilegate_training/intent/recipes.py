"""The ways to fit the hierarchy."""

from dataclasses import dataclass

from tilegate.intent import Wiring


@dataclass(frozen=True)
class Setting:
    """Of the SVMs in one layer, whose kernel is `(gamma * x . y + offset) ** degree`."""

    degree: int
    offset: float = 0.0
    cost: float = 1.0


@dataclass(frozen=True)
class Recipe:
    wiring: Wiring
    """`VALUES` is the paper's way throughout: each layer trains on the true labels of the one
    below, with unscaled inputs, one SVM for each pair of values and no class weights."""
    layers: dict[str, tuple[Setting, ...]]
    """From the bottom, each with the settings that it chooses among."""
    inner_folds: int = 3
    given: str | None = None
    """A layer whose true labels stand in for the features. It can be measured but not served."""


_ON_FEATURES = tuple(Setting(2, offset, cost) for offset in (0.2, 1.0) for cost in (0.1, 0.4))
_ON_DECISIONS = tuple(Setting(2, 1.0, cost) for cost in (0.01, 0.05, 0.25))
# The paper gives no gamma or offset, nor the direct SVM's degree, so they are scikit-learn's.
_SECOND, _THIRD, _FOURTH = ((Setting(degree),) for degree in (2, 3, 4))

RECIPES = {
    "default": Recipe(
        Wiring.DECISIONS,
        {"attributes": _ON_FEATURES, "moods": _ON_DECISIONS, "intent": _ON_DECISIONS},
        inner_folds=5,
    ),
    "paper": Recipe(Wiring.VALUES, {"attributes": _SECOND, "moods": _THIRD, "intent": _FOURTH}),
    "direct": Recipe(Wiring.VALUES, {"intent": _THIRD}),
    "true-attributes": Recipe(
        Wiring.VALUES, {"moods": _THIRD, "intent": _FOURTH}, given="attributes"
    ),
    "true-moods": Recipe(Wiring.VALUES, {"intent": _FOURTH}, given="moods"),
}
