"""A sandboxed program that decodes a video, and sends the frames that show something new."""

from collections.abc import Iterator
from math import sqrt
from typing import BinaryIO, cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from tilegate.errors import ImageError
from tilegate.imaging.limits import check_pixels, too_much_work
from tilegate.imaging.thumbnails import SIDE, Thumbnail
from tilegate.media import limits
from tilegate.media.messages import Gap, Message, Picture, Progress, Refusal, pack
from tilegate.media.scenes import SceneDetector
from tilegate.system.threads import cores

_DEMUXERS = {"MP4": "mov", "MATROSKA": "matroska", "MPEGTS": "mpegts"}
_DECODERS = ("h264", "hevc", "vp8", "vp9", "libdav1d")
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""FFmpeg's own decoders leave out WebM's transparency."""
_THREADS = min(cores(), 4)
_SENT_PIXELS = 640 * 360
_SAMPLES = 3
"""Along each side of a thumbnail's pixel."""
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}
"""From degrees anticlockwise to EXIF."""
_FASTEST_PIXELS_A_SECOND = 1e10


def run(file: BinaryIO, format: str, seconds: float) -> Iterator[bytes]:
    try:
        yield from map(pack, _messages(file, format, seconds))
    except ImageError as error:
        yield pack(Refusal(error.message, error.reason))


def _messages(file: BinaryIO, format: str, seconds: float) -> Iterator[Message]:
    with _open(file, format) as container:
        tracks = _playable_tracks(container, seconds)
        decoders = {track.index: _Track(track, container) for track in tracks[: limits.MAX_TRACKS]}
        if len(decoders) < len(_moving_tracks(container)):
            yield Gap()
        for packet in _packets(container, [each.stream for each in decoders.values()]):
            yield from [Gap()] if packet is None else decoders[packet.stream_index].decode(packet)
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
    try:
        return av.open(
            file,
            mode="r",
            format=_DEMUXERS[format],
            options={"max_pixels": str(limits.MAX_FRAME_PIXELS)},
            container_options=options,
        )
    except av.FFmpegError as error:
        raise ImageError("the video is damaged, or lacks its index or header", "damaged") from error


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


def _packets(
    container: InputContainer, streams: list[av.VideoStream]
) -> Iterator["av.Packet[av.VideoStream] | None"]:
    """None stands for the rest of a file whose container is damaged."""
    try:
        yield from (packet for packet in container.demux(tuple(streams)) if packet.size)
    except av.FFmpegError:
        yield None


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
        self._decoder.options = {
            "max_pixels": str(limits.MAX_FRAME_PIXELS),
            "skip_loop_filter": "all",
        }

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
            is_new, starts_scene = self._scenes.see(_thumbnail(frame), self._time_s)
            if is_new:
                yield Progress(self._time_s, self._duration_s)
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
    """From samples of the brightness and the alpha, since scaling costs as much as decoding."""
    bits = frame.format.components[0].bits
    rows, columns = (
        (2 * np.arange(SIDE * _SAMPLES) + 1) * length // (2 * SIDE * _SAMPLES)
        for length in (frame.height, frame.width)
    )
    channels = []
    for plane in frame.planes[::3]:
        pixels = np.frombuffer(memoryview(plane), np.uint8 if bits <= 8 else np.uint16).reshape(
            frame.height, -1
        )
        samples = pixels[rows].take(columns, axis=1).astype(np.int32)
        cells = samples.reshape(SIDE, _SAMPLES, -1).sum(axis=1).reshape(SIDE, SIDE, -1).sum(axis=2)
        channels.append(cells // _SAMPLES**2 >> bits - 8)
    return Thumbnail(np.dstack(channels))
