"""Reading a video or PDF again, for the pictures that its verdict speaks of."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from tilegate.classifier import OnProgress
from tilegate.coverage import Box, Place
from tilegate.decision.verdict import Stretch, Verdict
from tilegate.files.inputs import open_source
from tilegate.geometry import Geometry
from tilegate.imaging.candidates import FrameViews
from tilegate.imaging.frames import Size
from tilegate.imaging.windows import Window
from tilegate.media.messages import Picture
from tilegate.media.reading import MediaReader, as_frame
from tilegate_cli.pages.timelines import listed_stretches


class Still(NamedTuple):
    picture: Image.Image
    """`box` of the frame, squashed to a square."""
    frame_size: Size
    box: Box


def find_stills(
    path: Path, verdict: Verdict, geometry: Geometry, on_progress: OnProgress
) -> tuple[Still | None, dict[Stretch, Still]]:
    """The deciding view, and a frame of each listed stretch. It reads no further than those.

    A stretch's frame is its first, unless the deciding view lies in it.
    """
    deciding, wanted, frames = None, listed_stretches(verdict), dict[Stretch, Still]()
    with (
        open_source(path) as file,
        closing(MediaReader(file, geometry, on_progress=on_progress).pictures()) as pictures,
    ):
        for picture in pictures:
            stretch = next((each for each in wanted if _is_within(picture, each)), None)
            decided = deciding is None and f"{verdict.view}, ".startswith(f"{picture.name}, ")
            if decided:
                deciding = _still(picture, verdict.place.box, verdict.view, geometry)
            if stretch and (decided or stretch not in frames):
                frames[stretch] = _still(picture, Place.box, verdict.view, geometry)
            if deciding and len(frames) == len(wanted):
                break
    return deciding, frames


def _is_within(picture: Picture, stretch: Stretch) -> bool:
    """A stretch of no length is the last frame that was read."""
    time_s = picture.time_s or 0
    return time_s == stretch.start_s or stretch.start_s < time_s < stretch.end_s


def _still(picture: Picture, box: Box, view: str, geometry: Geometry) -> Still:
    """Over the backdrop that the name `view` ends with, if it has one."""
    views = FrameViews(as_frame(picture), geometry)
    left, top, right, bottom = (edge * side for edge, side in zip(box, views.size * 2, strict=True))
    candidates = views.parts([Window("", (left, top, right, bottom))])
    chosen = max(candidates, key=lambda candidate: view.endswith(candidate.track))
    assert chosen.picture
    return Still(chosen.picture, views.size, box)
