"""Writing seeded test videos, with given pictures inserted between their key frames.

A clip is joined from pieces that each start with their only key frame. A long one repeats a few
pieces, so only those and the pieces with an insert have to be encoded.
"""

import os
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tilegate_benchmarks.footage import Size, footage

_VPX = {"deadline": "realtime", "cpu-used": "8"}
_ENCODERS = {
    "h264": ("libx264", {"preset": "veryfast", "x264-params": "scenecut=0"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "scenecut=0:log-level=none"}),
    "vp8": ("libvpx", _VPX),
    "vp9": ("libvpx-vp9", _VPX),
    "av1": ("libsvtav1", {"preset": "11", "svtav1-params": "scd=0"}),
}
_BITS_A_PIXEL = 0.09
"""2.5 Mbit/s at 720p and 30 frames a second, as on the web. Decoding time depends on it."""
_NOISE_LEVELS = 3


@dataclass(frozen=True)
class Insert:
    picture: Image.Image
    """It is stretched to fill the frame, so that none of it is cut off."""
    start_s: float
    seconds: float
    """It is shown for at least one frame."""

    def frames(self, fps: float) -> range:
        first = round(self.start_s * fps)
        return range(first, first + max(1, round(self.seconds * fps)))


class _Packet(NamedTuple):
    data: bytes
    pts: int
    dts: int
    is_keyframe: bool


_Shown = tuple[tuple[int, int], ...]
"""For each frame of a piece that shows an insert: the frame's number, and the insert's."""


@contextmanager
def scheduling_restored() -> Iterator[None]:
    """Run as root, SVT-AV1 gives its caller real-time priority, under which PyTorch spins."""
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield
    finally:
        os.sched_setscheduler(0, policy, priority)


class ClipWriter:
    """Keep one for several clips, since it remembers the pieces that it has encoded.

    `codec` is h264, hevc, vp8, vp9 or av1, and both sides of `size` are even. The footage
    repeats after `pieces` times `key_frame_s`.
    """

    def __init__(
        self,
        photos: Sequence[Image.Image],
        size: Size = (1280, 720),
        fps: int | Fraction = 30,
        codec: str = "h264",
        *,
        seed: int = 0,
        key_frame_s: float = 10,
        pieces: int = 6,
    ) -> None:
        self._photos, self._size, self._rate, self._seed = photos, size, Fraction(fps), seed
        self._encoder, self._options = _ENCODERS[codec]
        self._piece_frames, self._pieces = max(1, round(key_frame_s * fps)), pieces
        self._encoded: dict[tuple[int, int, _Shown], list[_Packet]] = {}
        self._inserted: list[Image.Image] = []

    @scheduling_restored()
    def write(
        self,
        path: Path,
        seconds: float,
        inserts: Sequence[Insert] = (),
        container_options: Mapping[str, str] | None = None,
    ) -> Path:
        """The suffix names the container. The options are FFmpeg's, such as `movflags`."""
        with av.open(str(path), "w", container_options=dict(container_options or {})) as container:
            stream = cast(av.VideoStream, container.add_stream(self._encoder, self._rate))
            self._configure(stream.codec_context)
            for first, packets in self._joined(max(1, round(seconds * self._rate)), inserts):
                for data, pts, dts, is_keyframe in packets:
                    packet = av.Packet(data)
                    packet.pts, packet.dts, packet.duration = first + pts, first + dts, 1
                    packet.stream, packet.time_base = stream, stream.codec_context.time_base
                    packet.is_keyframe = is_keyframe
                    container.mux(packet)
        return path

    def _joined(
        self, length: int, inserts: Sequence[Insert]
    ) -> Iterator[tuple[int, list[_Packet]]]:
        """Each piece, with the number of its first frame."""
        shown = {
            frame: self._number_of(insert.picture)
            for insert in inserts
            for frame in insert.frames(float(self._rate))
        }
        for index, first in enumerate(range(0, length, self._piece_frames)):
            frames = range(first, min(first + self._piece_frames, length))
            in_piece = tuple((frame - first, shown[frame]) for frame in frames if frame in shown)
            key = (index % self._pieces, len(frames), in_piece)
            if key not in self._encoded:
                self._encoded[key] = self._encode(self._draw(*key))
            yield first, self._encoded[key]

    def _number_of(self, picture: Image.Image) -> int:
        fitted = picture.convert("RGB").resize(self._size).convert("YCbCr")
        if fitted not in self._inserted:
            self._inserted.append(fitted)
        return self._inserted.index(fitted)

    def _draw(self, piece: int, length: int, shown: _Shown) -> Iterator[av.VideoFrame]:
        chance = random.Random(f"{self._seed} {piece}")
        scenes = footage(self._photos, self._size, float(self._rate), chance)
        inserts = {frame: self._inserted[number] for frame, number in shown}
        random_numbers = np.random.default_rng(chance.getrandbits(32))
        samples = self._size[0] * self._size[1]
        noise = random_numbers.integers(0, 2 * _NOISE_LEVELS + 1, 2 * samples, np.uint8)
        for index, picture in enumerate(islice(scenes, length)):
            grain = noise[random_numbers.integers(samples) :][:samples]
            frame = _video_frame(inserts.get(index, picture), grain)
            frame.pts = index
            yield frame

    def _encode(self, frames: Iterator[av.VideoFrame]) -> list[_Packet]:
        encoder = cast(av.VideoCodecContext, av.CodecContext.create(self._encoder, "w"))
        self._configure(encoder)
        packets = [packet for frame in frames for packet in encoder.encode(frame)]
        return [
            _Packet(bytes(packet), packet.pts or 0, packet.dts or 0, packet.is_keyframe)
            for packet in packets + encoder.encode(None)
        ]

    def _configure(self, encoder: av.VideoCodecContext) -> None:
        encoder.width, encoder.height = self._size
        encoder.pix_fmt, encoder.gop_size = "yuv420p", self._piece_frames
        encoder.framerate, encoder.time_base = self._rate, 1 / self._rate
        encoder.bit_rate = round(_BITS_A_PIXEL * self._size[0] * self._size[1] * self._rate)
        encoder.thread_type = "FRAME"
        encoder.options = {"keyint_min": str(self._piece_frames), **self._options}


def _video_frame(picture: Image.Image, grain: NDArray[np.uint8]) -> av.VideoFrame:
    """From full-range YCbCr to video's limited range, with `grain`, `(pixels,)`, on the luma."""
    luma = picture.getchannel(0).point(lambda level: 16 - _NOISE_LEVELS + level * 219 / 255)
    half = picture.resize((picture.width // 2, picture.height // 2), Image.Resampling.NEAREST)
    chroma = [half.getchannel(c).point(lambda level: 16 + level * 224 / 255) for c in (1, 2)]
    planes = np.concatenate([np.asarray(plane).ravel() for plane in (luma, *chroma)])
    planes[: len(grain)] += grain
    return av.VideoFrame.from_ndarray(planes.reshape(-1, picture.width), "yuv420p")
