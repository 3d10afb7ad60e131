"""A sandboxed program that decodes a video, and sends the frames that show something new."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from math import sqrt
from types import SimpleNamespace
from typing import BinaryIO, cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from tilegate.contract import Array
from tilegate.errors import ImageError
from tilegate.imaging.limits import check_pixels, too_much_work
from tilegate.imaging.thumbnails import SIDE, Thumbnail
from tilegate.media import limits
from tilegate.media.messages import Gap, Message, Picture, Progress, pack_all
from tilegate.media.scenes import SceneDetector
from tilegate.system.threads import cores

_DEMUXERS = {"MP4": "mov", "MATROSKA": "matroska", "MPEGTS": "mpegts"}
_DECODERS = ("h264", "hevc", "vp8", "vp9", "libdav1d")
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""FFmpeg's own decoders leave out WebM's transparency."""
_DECODER_LIMITS = {"max_pixels": str(limits.MAX_FRAME_PIXELS)}
_THREADS = min(2 * cores(), 8)
"""Twice the cores, because a frame that is skipped takes a thread's turn too."""
_FRAMES_A_REPORT = 100
_SENT_PIXELS = 640 * 360
_SAMPLES = 3
"""Along each side of a thumbnail's pixel."""
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}
"""From degrees anticlockwise to EXIF."""
_FASTEST_PIXELS_A_SECOND = 1e10


def run(file: BinaryIO, format: str, seconds: float) -> Iterator[bytes]:
    return pack_all(_messages(file, format, seconds))


def _messages(file: BinaryIO, format: str, seconds: float) -> Iterator[Message]:
    with _open(file, format) as container:
        tracks = _playable_tracks(container, seconds)
        decoders = {track.index: _Track(track, container) for track in tracks[: limits.MAX_TRACKS]}
        if len(decoders) < len(_moving_tracks(container)):
            yield Gap()
        try:
            for packet in container.demux(tuple(each.stream for each in decoders.values())):
                if packet.size:
                    yield from decoders[packet.stream_index].decode(packet)
        except av.FFmpegError:
            if file.read(1):  # otherwise the file is only cut off
                yield Gap()
        for decoder in decoders.values():
            yield from decoder.finish()
        if not any(decoder.frames for decoder in decoders.values()):
            raise ImageError("no frame of the video can be decoded", "damaged")


def _open(file: BinaryIO, format: str) -> InputContainer:
    options = {
        "format_whitelist": ",".join(_DEMUXERS.values()),
        "codec_whitelist": ",".join(_DECODERS),
        "protocol_whitelist": "none",
    }
    # FFmpeg reads every fragment's header at the start, and fails if the last is cut off. From a
    # stream that cannot seek, it reads each when it gets there.
    for source in (file, SimpleNamespace(read=file.read)):
        file.seek(0)
        with suppress(av.FFmpegError):
            return av.open(source, "r", _DEMUXERS[format], _DECODER_LIMITS, options)
    raise ImageError("the video is damaged, or lacks its index or header", "damaged")


def _moving_tracks(container: InputContainer) -> list[av.VideoStream]:
    """Without an audio file's cover, which no browser shows."""
    cover = av.stream.Disposition.attached_pic
    return [stream for stream in container.streams.video if not stream.disposition & cover]


def _playable_tracks(container: InputContainer, seconds: float) -> list[av.VideoStream]:
    """Check the header against the limits, before anything is decoded."""
    if not (tracks := _moving_tracks(container)):
        if container.streams.audio:
            raise ImageError("the file has sound only, and no picture", "no_picture")
        raise ImageError("the video is damaged: it has no tracks", "damaged")
    tracks = [
        each for each in tracks if each.codec_context and each.codec_context.name in _DECODERS
    ]
    if not tracks:
        raise ImageError("the video is not H.264, HEVC, VP8, VP9 or AV1", "unsupported")
    if (duration := _duration_s(container)) > limits.MAX_DURATION_S:
        hours = limits.MAX_DURATION_S // 3600
        raise ImageError(
            f"the video lasts {duration / 3600:.0f} hours; the limit is {hours}", "too_long"
        )
    for track in tracks:
        size = max(track.codec_context.width, 1), max(track.codec_context.height, 1)
        if (
            check_pixels(size, limits.MAX_FRAME_PIXELS) * track.frames
            > seconds * _FASTEST_PIXELS_A_SECOND
        ):
            raise too_much_work("the video has too many pixels for a file of its size")
    return tracks


def _duration_s(container: InputContainer) -> float:
    return (container.duration or 0) / av.time_base


class _Track:
    def __init__(self, stream: av.VideoStream, container: InputContainer) -> None:
        self.stream = stream
        self.frames = 0
        self._start_s = (container.start_time or 0) / av.time_base
        self._duration_s = _duration_s(container)
        self._time_s = self._key_frame_bytes = 0.0
        self._has_failed = False
        self._scenes, self._scaler = SceneDetector(), VideoReformatter()
        self._decoder = stream.codec_context
        has_alpha = {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode")
        if has_alpha == "1" and stream.codec_context.name in _ALPHA_DECODERS:
            name = _ALPHA_DECODERS[stream.codec_context.name]
            self._decoder = cast(av.VideoCodecContext, av.CodecContext.create(name, "r"))
        self._decoder.thread_type, self._decoder.thread_count = "AUTO", _THREADS
        # Without the deblocking filter, decoding is a fifth faster and views hardly differ.
        self._decoder.options = {**_DECODER_LIMITS, "skip_loop_filter": "all"}

    def decode(self, packet: "av.Packet[av.VideoStream]") -> Iterator[Message]:
        if packet.has_sidedata("encryption_info") or "enc_key_id" in self.stream.metadata:
            raise ImageError("the video is encrypted (DRM)", "encrypted")
        if self._has_failed:  # otherwise it was the last packet, of a file that is cut off
            self._has_failed = False
            yield Gap()
        if packet.is_keyframe:
            self._key_frame_bytes = packet.size
        # A small frame to which no other refers lies between its neighbours, and shows nothing new.
        self._decoder.skip_frame = (
            "NONREF" if 4 * packet.size < self._key_frame_bytes else "DEFAULT"
        )
        yield from self._decode(packet)

    def finish(self) -> Iterator[Message]:
        yield from self._decode(None)
        yield Progress(self._time_s, self._duration_s)

    def _decode(self, packet: "av.Packet[av.VideoStream] | None") -> Iterator[Message]:
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:
            frames, self._has_failed = [], True
        for frame in frames:
            self.frames += 1
            if frame.pts is not None:
                self._time_s = max(0, float(frame.pts * self.stream.time_base) - self._start_s)
            is_new, starts_scene = self._scenes.see(
                _thumbnail(frame), partial(_colours, frame), self._time_s
            )
            if is_new or self.frames % _FRAMES_A_REPORT == 0:
                yield Progress(self._time_s, self._duration_s)
            if is_new:
                yield self._picture(frame, starts_scene)

    def _picture(self, frame: av.VideoFrame, starts_scene: bool) -> Picture:
        shown_width = frame.width * min(max(float(self.stream.sample_aspect_ratio or 1), 1 / 8), 8)
        zoom = min(1, sqrt(_SENT_PIXELS / (shown_width * frame.height)))
        width, height = max(1, round(shown_width * zoom)), max(1, round(frame.height * zoom))
        mode, format = ("RGBA", "rgba") if _has_alpha(frame) else ("RGB", "rgb24")
        scaled = self._scaler.reformat(
            frame, width, height, format, interpolation="AREA", threads=1
        )
        time_s = round(self._time_s, 3)
        return Picture(
            starts_scene,
            f"frame at {time_s:.3f} s",
            mode,
            width,
            height,
            scaled.to_ndarray().tobytes(),
            _ORIENTATIONS.get(round(frame.rotation / 90) % 4 * 90, 1),
            time_s,
        )


def _has_alpha(frame: av.VideoFrame) -> bool:
    return len(frame.planes) == 4


def _thumbnail(frame: av.VideoFrame) -> Thumbnail:
    """Of the brightness and the alpha."""
    sampled = np.stack([_samples(frame, plane, SIDE * _SAMPLES) for plane in frame.planes[::3]])
    rows = sampled.reshape(-1, SIDE, _SAMPLES, SIDE * _SAMPLES).sum(axis=2)
    cells = sum(rows[:, :, offset::_SAMPLES] for offset in range(_SAMPLES)) // _SAMPLES**2
    return Thumbnail(np.transpose(cells, (1, 2, 0)))


def _colours(frame: av.VideoFrame) -> Array:
    """`(3, samples)`. A grey video's one plane stands for all three."""
    planes = (frame.planes * 3)[:3]
    return np.stack([_samples(frame, plane, 2 * SIDE).ravel() for plane in planes])


def _samples(frame: av.VideoFrame, plane: av.video.plane.VideoPlane, side: int) -> Array:
    """`(side, side)` pixels on an even grid, since scaling a frame costs as much as decoding it."""
    bits = frame.format.components[0].bits
    pixels = np.frombuffer(memoryview(plane), np.uint8 if bits <= 8 else np.uint16)
    rows = pixels.reshape(plane.height, -1)[_grid(plane.height, side)]
    return np.asarray(rows.take(_grid(plane.width, side), axis=1).astype(np.int16) >> bits - 8)


@lru_cache
def _grid(length: int, count: int) -> Array:
    return (2 * np.arange(count) + 1) * length // (2 * count)
