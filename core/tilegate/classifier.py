"""What `Moderator` and the gRPC client share: judging many images in order."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from tilegate.contract import MAX_IMAGE_BYTES
from tilegate.errors import ImageError, TilegateError
from tilegate.verdict import Verdict

Source = bytes | Path
"""A file's content, or the file."""
Outcome = Verdict | TilegateError


def read_source(source: Source) -> bytes:
    """The bytes to judge, refused here when there are too many to send."""
    if isinstance(source, Path):
        try:
            with source.open("rb") as file:
                source = file.read(
                    min(source.stat().st_size or MAX_IMAGE_BYTES, MAX_IMAGE_BYTES) + 1
                )
        except OSError as error:
            raise ImageError(f"cannot read the file: {error.strerror}", "no_file") from error
    if len(source) > MAX_IMAGE_BYTES:
        raise ImageError(f"the file is over {MAX_IMAGE_BYTES >> 20} MiB", "too_many_bytes")
    return source


class Classifier(ABC):
    concurrency: int
    """How many images `classify_many` has under way at once."""

    @abstractmethod
    def classify(self, data: Source) -> Verdict:
        """Judge one image, or raise a `TilegateError`. Safe to call from several threads."""

    @abstractmethod
    def close(self) -> None: ...

    def classify_many(self, images: Iterable[Source]) -> list[Outcome]:
        """One outcome for each image, in order. A bad image's error takes its place."""
        return list(self.classify_each(images))

    def classify_each(self, images: Iterable[Source]) -> Iterator[Outcome]:
        """`classify_many` as a stream, which reads only a few images ahead."""
        pending: deque[Future[Outcome]] = deque()
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            for image in images:
                pending.append(pool.submit(self._outcome, image))
                if len(pending) >= 2 * self.concurrency:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _outcome(self, image: Source) -> Outcome:
        try:
            return self.classify(image)
        except TilegateError as error:
            return error.detached()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
