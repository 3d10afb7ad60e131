"""Writing small videos, frame by frame."""

import io
from fractions import Fraction

import av
import numpy as np

from tilegate.geometry import Geometry
from tilegate.imaging import Views
from tilegate.media.reading import MediaReader
from tilegate_benchmarks.clips import scheduling_restored

RATE = 25
_QUICK = {
    "libx264": {"preset": "veryfast", "x264-params": "keyint=1000:scenecut=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "keyint=1000:scenecut=0:log-level=none"},
    "libvpx": {"deadline": "realtime", "b": "800k", "auto-alt-ref": "0"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "25", "b": "0"},
    "libsvtav1": {"preset": "12"},
}


@scheduling_restored()
def video(
    frames, format="mp4", codec="libx264", *, times=None, pixels="yuv420p", edit=None, **muxer
):
    """`edit` is given the stream before the first frame."""
    with av.open(file := io.BytesIO(), "w", format, container_options=muxer) as container:
        stream = add_track(container, codec, frames[0].size, pixels)
        if edit:
            edit(stream)
        write_track(container, stream, frames, times)
    return file.getvalue()


def add_track(container, codec, size, pixels="yuv420p"):
    stream = container.add_stream(codec, RATE, options=_QUICK.get(codec, {}))
    context = stream.codec_context
    (context.width, context.height), context.pix_fmt = size, pixels
    return stream


def write_track(container, stream, frames, times=None):
    for index, picture in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(np.asarray(picture.convert("RGBA")), "rgba")
        frame.pts = round(times[index] * RATE) if times else index
        frame.time_base = Fraction(1, RATE)
        container.mux(stream.encode(frame))
    container.mux(stream.encode())


def sound(format="mp4"):
    with av.open(file := io.BytesIO(), "w", format) as container:
        stream = container.add_stream("aac", 44100, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.ones((1, 44100), np.float32) / 4, "fltp", "mono")
        frame.sample_rate = 44100
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def media_views(data):
    """All the rounds as one."""
    reader = MediaReader(io.BytesIO(data), Geometry())
    rounds = list(reader.rounds())
    names, places = (
        sum((getattr(each, key) for each in rounds), ()) for key in ("names", "places")
    )
    return Views(np.concatenate([each.pictures for each in rounds]), names, places, reader.coverage)
