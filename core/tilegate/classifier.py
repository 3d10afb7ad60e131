"""What `Moderator` and the gRPC client share: judging many images in order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Self

from tilegate.decision.verdict import Verdict
from tilegate.errors import TilegateError
from tilegate.files.inputs import Source
from tilegate.system.threads import ordered_map

Outcome = Verdict | TilegateError
OnProgress = Callable[[float], object]
"""Is given the share of a video or PDF that has been read, from 0 to 1."""


class Classifier(ABC):
    concurrency: int
    """How many images `classify_many` has under way at once."""

    @abstractmethod
    def classify(
        self,
        data: Source,
        *,
        profile: str | None = None,
        timeline: bool = False,
        on_progress: OnProgress | None = None,
    ) -> Verdict:
        """Judge an image, a video or a PDF, or raise a `TilegateError`. It is thread-safe.

        `profile` names one of the policy's profiles. None means its top-level rules. A video or PDF
        is read only until it is blocked, unless the whole `timeline` is wanted.
        """

    @abstractmethod
    def close(self) -> None: ...

    def classify_many(
        self, images: Iterable[Source], *, profile: str | None = None, timeline: bool = False
    ) -> list[Outcome]:
        """One outcome for each image, in order. A bad image's error takes its place."""
        return list(self.classify_each(images, profile=profile, timeline=timeline))

    def classify_each(
        self, images: Iterable[Source], *, profile: str | None = None, timeline: bool = False
    ) -> Iterator[Outcome]:
        """`classify_many` as a stream, which reads only a few images ahead."""
        classify = partial(self.classify, profile=profile, timeline=timeline)
        return ordered_map(classify, images, self.concurrency, keep=TilegateError)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
