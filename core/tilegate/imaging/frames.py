"""The types that all format readers share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from PIL import Image

from tilegate.coverage import Place
from tilegate.imaging.budget import Budget
from tilegate.imaging.limits import MAX_PIXELS, MAX_WORK, check_frames, check_pixels, too_much_work

Size = tuple[int, int]


@dataclass(frozen=True)
class Frame:
    """One thing that a file puts on the screen: its picture, a frame, a page or an icon size."""

    image: Image.Image
    """RGB or RGBA. It is valid only until the reader is asked for the next frame."""
    name: str = ""
    orientation: int = 1
    """The EXIF orientation. It and `profile` are applied after scaling, where they cost less."""
    profile: bytes | None = None
    duration_ms: float = 0
    count: int = 1
    """How many frames the file has."""
    reduced: int = 1
    """`image` is `full_size` divided by this factor and rounded up."""
    full_size: Size | None = None
    place: Place = Place()
    decode_again: "Callable[[float], Frame] | None" = None
    """Gives the same frame, reduced by at most the given factor."""

    @property
    def shown_size(self) -> Size:
        """The full size, before the orientation is applied."""
        return self.full_size or self.image.size


@dataclass
class Reading:
    """The state of reading one file, shared with the pictures embedded in it."""

    reduction: Callable[[Size], float]
    """By how much a picture of this size may shrink before any of its views loses detail."""
    embedded: Callable[[bytes, "Reading"], Iterator[Frame]]
    """Reads an embedded file of any format."""
    budget: Budget = field(default_factory=Budget)
    work: int = 0
    """The decoding cost so far, in pixels."""
    has_gaps: bool = False
    """Whether a browser may show something that we could not decode."""

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise too_much_work(f"decoding the file takes more than {MAX_WORK:,} pixels of work")
        self.budget.check(self.work)

    def admit(self, size: Size, frames: int = 1, limit: int = MAX_PIXELS) -> None:
        """Check the size and frame count in the header against the limits, before decoding."""
        pixels = check_pixels(size, limit)
        check_frames(frames)
        self.spend(pixels * frames)


class Timeline:
    """Gives an animation's frames their numbers and start times, in order."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._shown = 0
        self._elapsed_ms = 0.0

    def next_place(self, duration_ms: float) -> Place:
        self._shown += 1
        place = Place(frame=self._shown, time_s=round(self._elapsed_ms / 1000, 3))
        self._elapsed_ms += duration_ms if duration_ms > 10 else 100  # as browsers play them
        return place if self._count > 1 else Place()


def page_place(index: int, count: int) -> Place:
    return Place(page=index + 1) if count > 1 else Place()


def frame_name(index: int, count: int, noun: str = "frame") -> str:
    return f"{noun} {index + 1}" if count > 1 else ""


def joined(*names: str) -> str:
    return ", ".join(filter(None, names))
