"""The evidence for each of a user's labelled files."""

from pathlib import Path

from tilegate.coverage import Coverage
from tilegate.datasets.labelled import Labelled
from tilegate.datasets.passes import PassResults, run_over
from tilegate.decision.evidence import Evidence
from tilegate.errors import ImageError
from tilegate.moderator import Moderator


def score_examples(moderator: Moderator, data: Labelled) -> PassResults[Evidence]:
    """A video or PDF is read to its end, and counts as one example."""

    def score(path: Path) -> Evidence:
        evidence = moderator.evidence(path)
        if evidence.coverage is Coverage.TEXT_ONLY:  # its scores are those of a blank view
            raise ImageError("the PDF has text only, so it says nothing of the model", "no_picture")
        return evidence

    return run_over([example.path for example in data.examples], score)
