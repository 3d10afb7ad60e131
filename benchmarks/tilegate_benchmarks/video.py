"""tilegate beside the usual way to filter a video, with the same model on the same clips."""

import io
import random
import tempfile
import time
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from math import ceil
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from tilegate import Moderator
from tilegate.decision.decide import blocks, decide
from tilegate.errors import ImageError, InputError
from tilegate.imaging import sniff
from tilegate.media import is_media
from tilegate.system.progress import phase, track
from tilegate.system.sandbox import thread_time
from tilegate_benchmarks.clips import ClipWriter, Insert
from tilegate_benchmarks.footage import Size
from tilegate_benchmarks.hardware import describe_machine
from tilegate_benchmarks.inputs import untrained_bundle
from tilegate_benchmarks.usual_video import opencv, score_frames
from tilegate_benchmarks.video_memory import peak_memory_mb, repeated

FPS = 30
INSERT_FRAMES = (1, 2, 4, 8, 15, 30)
LONGER = 10
_SLOT_FRAMES = 75
"""Each has one insert. Key frames come every ten seconds, so only at the start of a slot."""
_KEY_FRAME_S = 10
_PHOTOS = ("JPEG", "PNG", "WEBP")


@dataclass(frozen=True)
class Drawing:
    """What the clips are drawn from when the user brings none."""

    photos: Sequence[bytes]
    seconds: float
    size: Size
    codec: str
    seed: int


@dataclass(frozen=True, order=True)
class Figures:
    """Of the round that took the median time."""

    seconds: float
    processor_seconds: float
    """Of all threads, and of the sandbox."""
    views: int


@dataclass(frozen=True)
class InsertCount:
    """An insert is found if the model is given one of its frames."""

    frames: int
    inserted: int
    ours: int
    usual: int
    usual_only: int


@dataclass(frozen=True)
class Comparison:
    duration_s: float
    ours: Figures
    usual: Figures
    usual_tuned: Figures
    blocked_by_usual_only: int
    """Frames that the usual way blocks, and that lie outside our flagged stretches."""
    inserts: list[InsertCount]


@dataclass(frozen=True)
class VideoReport:
    machine: dict[str, str]
    model: str
    clips: dict[str, Comparison]
    peak_memory_mb: dict[int, float]
    """By the multiple of the shortest clip's length."""


class _Clip(NamedTuple):
    path: Path
    inserts: Sequence[Insert] = ()


def measure_video(
    bundle: Path | None, source: Sequence[Path] | Drawing, rounds: int
) -> VideoReport:
    """With no bundle, the model is an untrained SE-ResNet-MIL of depth 18."""
    if not isinstance(source, Drawing) and (others := [p for p in source if not is_media(p)]):
        raise InputError(f"{others[0]} is not a video")
    machine = describe_machine() | {"opencv": opencv().__version__}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        bundle = bundle or untrained_bundle(18, scratch / "18")
        if isinstance(source, Drawing):
            clips = _draw(source, scratch)
        else:
            clips = {str(path): _Clip(path) for path in source}
        with Moderator(bundle) as moderator:
            results = {name: _compare(moderator, clip, rounds) for name, clip in clips.items()}
        shortest = clips[min(results, key=lambda name: results[name].duration_s)].path
        with phase(f"Measuring memory at 1 and at {LONGER} times the length"):
            memory = {
                times: peak_memory_mb(bundle, repeated(shortest, times, scratch / "repeated"))
                for times in (1, LONGER)
            }
    return VideoReport(machine, moderator.bundle.manifest.name, results, memory)


def _draw(drawing: Drawing, folder: Path) -> dict[str, _Clip]:
    """A quarter of the photos is kept out of the footage, for the inserts."""
    photos = [Image.open(io.BytesIO(data)) for data in drawing.photos if sniff(data) in _PHOTOS]
    if len(photos) < 2:
        raise InputError("drawing clips takes at least two photos, in JPEG, PNG or WebP")
    kept_out = ceil(len(photos) / 4)
    inserts = _inserts(photos[:kept_out], drawing.seconds, random.Random(drawing.seed))
    writer = ClipWriter(
        photos[kept_out:],
        drawing.size,
        FPS,
        drawing.codec,
        seed=drawing.seed,
        key_frame_s=_KEY_FRAME_S,
    )
    suffix = ".mp4" if drawing.codec in ("h264", "hevc") else ".webm"
    with phase("Drawing the clips"):
        return {
            name: _Clip(writer.write(folder / f"{name}{suffix}", drawing.seconds, shown), shown)
            for name, shown in (("drawn", []), ("drawn, with inserts", inserts))
        }


def _inserts(photos: Sequence[Image.Image], seconds: float, chance: random.Random) -> list[Insert]:
    slots = range(0, round(seconds * FPS) - _SLOT_FRAMES + 1, _SLOT_FRAMES)
    return [
        Insert(photo, (slot + chance.randrange(1, _SLOT_FRAMES - frames)) / FPS, frames / FPS)
        for slot, frames, photo in zip(slots, cycle(INSERT_FRAMES), cycle(photos))
    ]


def _compare(moderator: Moderator, clip: _Clip, rounds: int) -> Comparison:
    """The runs that give the findings also warm both sides up."""
    ways: list[Callable[[], Sized]] = [
        lambda: moderator.evidence(clip.path).views,
        partial(score_frames, moderator, clip.path, tuned=False),
        partial(score_frames, moderator, clip.path, tuned=True),
    ]
    try:
        evidence, rules = moderator.evidence(clip.path), moderator.policy.rules()
    except ImageError as error:
        raise InputError(f"{clip.path}: {error.message}") from error
    if not (timeline := decide(evidence, rules).timeline):
        raise InputError(f"{clip.path} is not a video")
    logits = score_frames(moderator, clip.path, tuned=True)
    missed = sum(
        blocks(row, evidence.groups, rules)
        and not any(each.start_s <= round(time_s, 3) <= each.end_s for each in timeline.flagged)
        for time_s, row in logits.items()
    )
    our_times = [view.place.time_s or 0 for view in evidence.views]
    inserts = count_inserts(clip.inserts, our_times, list(logits))
    runs = [list(map(_timed, ways)) for _ in track(range(rounds), "Timing")]
    ours, usual, tuned = (sorted(way)[rounds // 2] for way in zip(*runs, strict=True))
    return Comparison(timeline.duration_s, ours, usual, tuned, missed, inserts)


def _timed(judge: Callable[[], Sized]) -> Figures:
    def clocks() -> tuple[float, float]:
        return time.perf_counter(), time.process_time() + thread_time() - time.thread_time()

    before = clocks()
    views = len(judge())
    after = clocks()
    return Figures(after[0] - before[0], after[1] - before[1], views)


def count_inserts(
    inserts: Sequence[Insert], our_times: Sequence[float], usual_times: Sequence[float]
) -> list[InsertCount]:
    """One count for each length, given the times of the frames that each side judged."""
    judged = [{round(time_s * FPS) for time_s in times} for times in (our_times, usual_times)]
    shown = [insert.frames(FPS) for insert in inserts]
    counts = []
    for length in sorted(set(map(len, shown))):
        of_length = [frames for frames in shown if len(frames) == length]
        ours, usual = ({each for each in of_length if side.intersection(each)} for side in judged)
        counts.append(InsertCount(length, len(of_length), len(ours), len(usual), len(usual - ours)))
    return counts
