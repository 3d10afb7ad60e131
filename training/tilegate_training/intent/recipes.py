"""The ways to fit the hierarchy."""

from dataclasses import dataclass

from tilegate.intent import Wiring


@dataclass(frozen=True)
class Hyperparameters:
    """Of one layer's SVMs: the penalty C, and the kernel `(gamma * x . y + offset) ** degree`."""

    degree: int
    offset: float = 0.0
    c: float = 1.0


@dataclass(frozen=True)
class IntentRecipe:
    wiring: Wiring
    """`VALUES` selects the paper's whole method: each layer trains on the true labels of the one
    below, with unscaled inputs, one-vs-one SVMs and no class weights."""
    layers: dict[str, tuple[Hyperparameters, ...]]
    """The layers from the bottom up, each with its hyperparameter grid."""
    inner_folds: int = 3
    given: str | None = None
    """A layer whose true labels replace the features. Such a recipe cannot be served."""


_ON_FEATURES = tuple(Hyperparameters(2, offset, c) for offset in (0.2, 1.0) for c in (0.1, 0.4))
_ON_DECISIONS = tuple(Hyperparameters(2, 1.0, c) for c in (0.01, 0.05, 0.25))
# The paper gives no gamma or offset, nor the direct SVM's degree, so we use SVC's defaults.
_DEGREE_2, _DEGREE_3, _DEGREE_4 = ((Hyperparameters(degree),) for degree in (2, 3, 4))

RECIPES = {
    "default": IntentRecipe(
        Wiring.DECISIONS,
        {"attributes": _ON_FEATURES, "moods": _ON_DECISIONS, "intent": _ON_DECISIONS},
        inner_folds=5,
    ),
    "paper": IntentRecipe(
        Wiring.VALUES, {"attributes": _DEGREE_2, "moods": _DEGREE_3, "intent": _DEGREE_4}
    ),
    "direct": IntentRecipe(Wiring.VALUES, {"intent": _DEGREE_3}),
    "true-attributes": IntentRecipe(
        Wiring.VALUES, {"moods": _DEGREE_3, "intent": _DEGREE_4}, given="attributes"
    ),
    "true-moods": IntentRecipe(Wiring.VALUES, {"intent": _DEGREE_4}, given="moods"),
}
