"""The peak memory of judging a video, at its own length and at a multiple of it."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import av
import psutil

from tilegate import Moderator

_BETWEEN_SAMPLES_S = 0.02


def peak_memory_mb(bundle: Path, clip: Path) -> float:
    """Of a new process and its sandbox together, once the model is loaded."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_peak_here, bundle, clip).result()


def _peak_here(bundle: Path, clip: Path) -> float:
    with Moderator(bundle) as moderator, ThreadPoolExecutor(1) as thread:
        judging, peak = thread.submit(moderator.classify, clip, timeline=True), _resident_mb()
        while wait([judging], _BETWEEN_SAMPLES_S).not_done:
            peak = max(peak, _resident_mb())
        judging.result()
    return peak


def _resident_mb() -> float:
    """RSS, because PSS would charge half of each library to the benchmark's own process."""
    root = psutil.Process()
    total = root.memory_info().rss
    for child in root.children():
        with suppress(psutil.NoSuchProcess):
            if child.cmdline() != root.cmdline():  # until its exec, it shows its parent's memory
                total += child.memory_info().rss
    return total / 1e6


def repeated(clip: Path, times: int, out: Path) -> Path:
    """The clip's first video track several times in a row, in the same kind of container."""
    with av.open(str(clip)) as first:
        muxer = first.format.name.partition(",")[0].replace("mov", "mp4")
        with av.open(str(out), "w", format=muxer) as container:
            stream = container.add_stream_from_template(first.streams.video[0], opaque=True)
            for packet in _looped_packets(clip, times):
                packet.stream = stream
                container.mux(packet)
    return out


def _looped_packets(clip: Path, times: int) -> Iterator["av.Packet[av.VideoStream]"]:
    end, dts = 0, None
    for _ in range(times):
        with av.open(str(clip)) as source:
            shift = None
            for packet in source.demux(source.streams.video[0]):
                if packet.pts is None:
                    continue
                shift = end - packet.pts if shift is None else shift
                packet.pts += shift
                end = max(end, packet.pts + (packet.duration or 1))
                # Matroska's first packets have no decoding time. They keep the one before.
                packet.dts = dts = dts if packet.dts is None else packet.dts + shift
                yield packet
