"""The ways to fit the hierarchy."""

from dataclasses import dataclass

from tilegate.intent import Wiring


@dataclass(frozen=True)
class Recipe:
    wiring: Wiring
    """`VALUES` is the paper's way throughout: each layer trains on the true labels of the one
    below, with unscaled inputs, one SVM for each pair of values and no class weights."""
    degrees: dict[str, int]
    """The layers to fit, from the bottom, and the degree of each one's kernel."""
    cost: float = 1.0
    """The SVMs' C."""
    dimensions: int = 64
    """The most that `DECISIONS` keeps of the features."""
    given: str | None = None
    """A layer whose true labels stand in for the features. It can be measured but not served."""


RECIPES = {
    "default": Recipe(Wiring.DECISIONS, {"attributes": 2, "moods": 2, "intent": 2}, cost=0.3),
    "paper": Recipe(Wiring.VALUES, {"attributes": 2, "moods": 3, "intent": 4}),
    "direct": Recipe(Wiring.VALUES, {"intent": 3}),
    "true-attributes": Recipe(Wiring.VALUES, {"moods": 3, "intent": 4}, given="attributes"),
    "true-moods": Recipe(Wiring.VALUES, {"intent": 4}, given="moods"),
}
