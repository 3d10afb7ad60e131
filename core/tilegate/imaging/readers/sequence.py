"""Frames of WebP and AVIF, whose libraries composite them."""

from collections.abc import Iterator

from PIL import ImageFile

from tilegate.imaging.colour import eight_bit
from tilegate.imaging.frames import Frame, Reading, Timeline, frame_name


def sequence(image: ImageFile.ImageFile, reading: Reading, orientation: int = 1) -> Iterator[Frame]:
    count: int = getattr(image, "n_frames", 1)
    reading.admit(image.size, count)
    profile, timeline = image.info.get("icc_profile"), Timeline(count)
    for index in range(count):
        image.seek(index)
        image.load()
        duration_ms = image.info.get("duration", 0)
        name, place = frame_name(index, count), timeline.next_place(duration_ms)
        yield Frame(eight_bit(image), name, orientation, profile, duration_ms, count, place=place)
