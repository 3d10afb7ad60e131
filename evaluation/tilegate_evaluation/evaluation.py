"""A bundle's verdicts against a user's labels."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from tilegate.datasets.labelled import Labelled
from tilegate.datasets.passes import Skipped
from tilegate.decision.categories import Group
from tilegate.decision.decide import decide
from tilegate.decision.policy import Rules
from tilegate.decision.verdict import Action, Verdict
from tilegate.moderator import Moderator
from tilegate_evaluation.metrics import Curves, Detection, Estimate
from tilegate_evaluation.scoring import score_examples

FORMAT_VERSION = 1
WORST_MISTAKES = 48


@dataclass(frozen=True)
class CategoryFigures:
    images: int
    precision: Estimate | None
    recall: Estimate | None


@dataclass(frozen=True)
class Mistake:
    path: str
    label: str
    unsafe: bool
    """Whether its label is restricted or borderline."""
    verdict: Verdict


@dataclass(frozen=True)
class Evaluation:
    """Each `Detection` is of unsafe images: those labelled restricted or borderline."""

    model: str
    images: int
    paper: Detection
    """Blocked by Algorithm 1 of Wu and Xie 2023, at its own thresholds."""
    blocked: Detection
    flagged: Detection
    """Blocked or sent to review."""
    category_accuracy: Estimate | None
    categories: dict[str, CategoryFigures]
    confusion: list[list[int]]
    """Rows are labels and columns are the likeliest categories."""
    curves: Curves | None
    """The ROC and precision-recall curves of the risk."""
    mistakes: tuple[Mistake, ...]
    """The worst first."""
    skipped: tuple[Skipped, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def evaluate(moderator: Moderator, data: Labelled, profile: str | None = None) -> Evaluation:
    rules = moderator.policy.rules(profile)
    judged = score_examples(moderator, data)
    examples, images = [data.examples[i] for i in judged.results], judged.results.values()
    verdicts = [decide(image, rules) for image in images]
    names, groups = [c.name for c in data.categories], [c.group for c in data.categories]
    labels = np.array([example.label for example in examples])
    likeliest = np.array([names.index(verdict.category) for verdict in verdicts])
    unsafe = np.array([group is not Group.SAFE for group in groups])[labels]
    actions, risks = np.array([v.action for v in verdicts]), np.array([v.risk for v in verdicts])
    algorithm_1 = Rules(rule="paper", temperature=rules.temperature)
    by_paper = np.array([decide(image, algorithm_1).action for image in images])

    categories = {}
    for index, name in enumerate(names):
        found = Detection.of(labels == index, likeliest == index)
        categories[name] = CategoryFigures(int(sum(labels == index)), found.precision, found.recall)

    # A wrong action comes before a wrong category, and within each the most confident comes first.
    wrong_action = unsafe != (actions != Action.ALLOW)
    given_to_label = [v.scores[names[label]] for v, label in zip(verdicts, labels, strict=True)]
    order = np.lexsort(
        (np.where(wrong_action, -abs(unsafe - risks), given_to_label), ~wrong_action)
    )
    worst = order[(wrong_action | (labels != likeliest))[order]][:WORST_MISTAKES]

    return Evaluation(
        model=verdicts[0].model,
        images=len(verdicts),
        paper=Detection.of(unsafe, by_paper == Action.BLOCK),
        blocked=Detection.of(unsafe, actions == Action.BLOCK),
        flagged=Detection.of(unsafe, actions != Action.ALLOW),
        category_accuracy=Estimate.of(labels == likeliest),
        categories=categories,
        confusion=confusion_matrix(labels, likeliest, labels=range(len(names))).tolist(),
        curves=Curves.of(unsafe, risks),
        mistakes=tuple(
            Mistake(str(examples[i].path), names[labels[i]], bool(unsafe[i]), verdicts[i])
            for i in worst
        ),
        skipped=judged.skipped,
    )
