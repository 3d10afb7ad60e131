"""From a video or a PDF to its views, in rounds, with a bounded use of memory."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from tilegate.classifier import OnProgress
from tilegate.contract import MAX_VIEWS, ROUND
from tilegate.coverage import Coverage, Place
from tilegate.errors import ImageError
from tilegate.geometry import Geometry
from tilegate.imaging.frames import Frame
from tilegate.imaging.limits import too_much_work
from tilegate.imaging.sampler import Sampler, Views
from tilegate.media import limits
from tilegate.media.formats import MEDIA_SNIFF_BYTES, sniff_media
from tilegate.media.messages import Gap, Message, Picture, Progress, Refusal, unpack
from tilegate.system.sandbox import JobFailedError, OutOfTimeError, Sandbox, WorkerDiedError

_BY_PRECEDENCE = (Coverage.TEXT_ONLY, Coverage.TOO_SMALL, Coverage.COMPLETE, Coverage.INCOMPLETE)
_SANDBOXES = {
    kind: Sandbox(
        Path(__file__).with_name(program), limits.MEMORY_BYTES[kind], limits.FILES_AT_ONCE
    )
    for kind, program in (("video", "video.py"), ("PDF", "pdf.py"))
}


def as_frame(picture: Picture) -> Frame:
    image = Image.frombytes(picture.mode, (picture.width, picture.height), picture.pixels)
    place = Place(time_s=picture.time_s, page=picture.page)
    return Frame(image, picture.name, picture.orientation, place=place)


class MediaReader:
    def __init__(
        self,
        file: BinaryIO,
        geometry: Geometry,
        close_windows: bool = False,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.coverage = Coverage.TEXT_ONLY
        """Of what has been read so far."""
        self.duration_s: float | None = None
        self._file, self._geometry, self._close_windows = file, geometry, close_windows
        self._on_progress = on_progress
        file.seek(0)
        self._format = sniff_media(file.read(MEDIA_SNIFF_BYTES))
        self._kind = "PDF" if self._format == "PDF" else "video"

    def rounds(self) -> Generator[Views, None, None]:
        """All but the last have `ROUND` views. There are none for a PDF of text alone.

        Raises `ImageError` if nothing can be judged. Close it, to stop the decoder early.
        """
        with closing(self._scenes()) as scenes:
            views = (
                view
                for scene in scenes
                for view in zip(scene.pictures, scene.names, scene.places, strict=True)
            )
            allowed = islice(views, limits.MAX_VIEWS)
            while batch := list(islice(allowed, ROUND)):
                pictures, names, places = zip(*batch, strict=True)
                yield Views(np.stack(pictures), names, places, self.coverage)
            if next(views, None):
                self.coverage = Coverage.INCOMPLETE

    def _scenes(self) -> Generator[Views, None, None]:
        sampler = None
        with closing(self.pictures()) as pictures:
            for picture in pictures:
                if sampler and picture.starts_scene:
                    yield self._chosen(sampler)
                if sampler is None or picture.starts_scene:
                    sampler = Sampler(self._geometry, MAX_VIEWS, self._close_windows, spare_views=1)
                sampler.add(as_frame(picture))
        if sampler:
            yield self._chosen(sampler)

    def _chosen(self, sampler: Sampler) -> Views:
        views = sampler.views()
        self.coverage = max(self.coverage, views.coverage, key=_BY_PRECEDENCE.index)
        return views

    def pictures(self) -> Generator[Picture, None, None]:
        """All that the decoder sends. A failure after the first picture only leaves a gap."""
        has_pictures = False
        try:
            with self._decoding() as messages:
                for message in messages:
                    if isinstance(message, Picture):
                        has_pictures = True
                        yield message
                    else:
                        self._note(message)
        except ImageError:
            if not has_pictures:
                raise
            self.coverage = Coverage.INCOMPLETE

    def _note(self, message: Progress | Gap | Refusal) -> None:
        if isinstance(message, Refusal):
            raise ImageError(*message)
        if isinstance(message, Gap):
            self.coverage = Coverage.INCOMPLETE
            return
        if self._kind == "video":
            self.duration_s = round(max(message.total, message.done, self.duration_s or 0), 3)
        if self._on_progress and message.total:
            self._on_progress(min(message.done / message.total, 1))

    @contextmanager
    def _decoding(self) -> Iterator[Iterator[Message]]:
        kind, seconds = self._kind, limits.processor_seconds(self._file.seek(0, 2))
        stream = _SANDBOXES[kind].stream(self._file, self._format, seconds, seconds=seconds)
        try:
            with closing(stream):
                yield map(unpack, stream)
        except ModuleNotFoundError as error:
            message = f"reading {kind} needs the 'media' extra: tilegate[media]"
            raise ImageError(message, "missing_extra") from error
        except OutOfTimeError as error:
            message = f"decoding the {kind} takes more than {seconds:.0f} s of processor time"
            raise too_much_work(message) from error
        except WorkerDiedError as error:
            raise too_much_work(f"the {kind} decoder ran out of memory or crashed") from error
        except JobFailedError as error:
            raise ImageError(f"the {kind} file is damaged", "damaged") from error
