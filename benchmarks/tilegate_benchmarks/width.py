"""Each kind of file through each interface, to find the slowest corner."""

import asyncio
import base64
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from tilegate import Moderator
from tilegate.errors import SetupError
from tilegate.system.progress import phase, track
from tilegate_benchmarks.hardware import describe_machine
from tilegate_benchmarks.inputs import encoded, sample_pictures
from tilegate_benchmarks.server_process import BackgroundServer
from tilegate_client import AsyncClient, Client

PHOTO = "JPEG, 0.24 MP"
_REPEATS = 21


@dataclass(frozen=True)
class WidthReport:
    machine: dict[str, str]
    views: dict[str, int]
    median_ms: dict[str, dict[str, float]]
    """By kind of file, then by interface."""
    command_s: dict[str, float]
    """From the start of the process to its end."""


def measure_width(bundle: Path, many: int) -> WidthReport:
    kinds = _kinds()
    with BackgroundServer(bundle, "--target=cpu") as server, asyncio.Runner() as runner:

        async def connect() -> AsyncClient:
            return AsyncClient(server.address)

        async_client = runner.run(connect())
        with Moderator(bundle) as moderator, Client(server.address) as client:
            interfaces: dict[str, Callable[[bytes], object]] = {
                "Moderator": moderator.classify,
                "Client": client.classify,
                "AsyncClient": lambda data: runner.run(async_client.classify(data)),
            }
            views = {kind: moderator.classify(data).views for kind, data in kinds.items()}
            medians = {
                kind: {
                    name: 1000 * median(_seconds(partial(classify, data)) for _ in range(_REPEATS))
                    for name, classify in interfaces.items()
                }
                for kind, data in track(kinds.items(), "Timing each kind")
            }
        runner.run(async_client.close())
        with phase("Timing the command"):
            commands = _time_commands(bundle, server.address, kinds[PHOTO], many)
    return WidthReport(describe_machine(), views, medians, commands)


def _time_commands(bundle: Path, address: str, photo: bytes, many: int) -> dict[str, float]:
    def command(*arguments: object) -> None:
        line = [sys.executable, "-m", "tilegate_cli", *map(str, arguments)]
        if (
            result := subprocess.run(line, capture_output=True, text=True, check=False)
        ).returncode > 1:
            raise SetupError(f"tilegate {arguments[0]} failed: {result.stderr.strip()}")

    times = {"--help": median(_seconds(partial(command, "--help")) for _ in range(5))}
    with tempfile.TemporaryDirectory() as scratch:
        (original := Path(scratch, "photo")).write_bytes(photo)
        for count in dict.fromkeys((1, 10, many)):
            (folder := Path(scratch, str(count))).mkdir()
            for index in range(count):
                (folder / f"{index}.jpg").symlink_to(original)
            for option, value in (("--model", bundle), ("--url", address)):
                scan = partial(command, "scan", folder, "--json", option, value)
                times[f"scan {option}, {count} files"] = _seconds(scan)
    started = time.perf_counter()
    with BackgroundServer(bundle, "--target=cpu"):
        times["serve, until ready"] = time.perf_counter() - started
    return times


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _kinds() -> dict[str, bytes]:
    pictures = [picture.resize((600, 400)) for picture in sample_pictures()]
    photo, small = pictures[2], [picture.resize((320, 240)) for picture in pictures]
    jpeg = encoded(photo, "JPEG", quality=90)
    frames = [scene.rotate(angle) for scene in small[:3] for angle in range(10)]
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="600" height="400"><image width="600" '
        f'height="400" href="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"/></svg>'
    )
    return {
        "JPEG, 96 px": encoded(photo.resize((96, 64)), "JPEG"),
        PHOTO: jpeg,
        "JPEG, 12 MP": encoded(photo.resize((4000, 3000)), "JPEG", quality=90),
        **{kind: encoded(photo, kind) for kind in ("PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")},
        "SVG": svg.encode(),
        "GIF, 30 frames": encoded(frames[0], "GIF", save_all=True, append_images=frames[1:]),
    }
