"""Videos in the shapes in which the web serves them."""

import io
import re

import av

from media.videos import RATE, add_track, sound, write_track

FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
INDEX_FIRST = {"movflags": "faststart"}
CODECS = {"mp4": "libx264", "mpegts": "libx264", "webm": "libvpx-vp9"}


def film(path, scenes, format="mp4", *, is_heavy=False, **muxer):
    """Each scene lasts a second and begins with a key frame. A heavy one takes about 300 kB."""
    frames = [scene for scene in scenes for _ in range(RATE)]
    with av.open(str(path), "w", format, container_options=muxer) as container:
        stream = add_track(container, CODECS.get(format, "libx264"), scenes[0].size)
        stream.codec_context.gop_size = RATE
        if stream.codec_context.name == "libx264":
            filler = (
                ":nal-hrd=cbr:bitrate=2400:vbv-maxrate=2400:vbv-bufsize=200" if is_heavy else ""
            )
            stream.codec_context.options = {
                "preset": "veryfast",
                "x264-params": f"keyint={RATE}:scenecut=0{filler}",
            }
        write_track(container, stream, frames)
    return path.read_bytes()


def fragmented_sound():
    file = io.BytesIO()
    with av.open(io.BytesIO(sound())) as source, av.open(file, "w", "mp4", FRAGMENTED) as target:
        track = target.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = track
                target.mux(packet)
    return file.getvalue()


def segments(data):
    """The init segment of a fragmented MP4 or a WebM file, and then its fragments."""
    starts = [found.start() for found in re.finditer(rb"(?s)\0...moof|\x1f\x43\xb6\x75", data)]
    return [data[first:end] for first, end in zip([0, *starts], [*starts, len(data)], strict=True)]
