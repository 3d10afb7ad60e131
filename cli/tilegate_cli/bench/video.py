"""`tilegate bench video`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilegate.errors import InputError
from tilegate_cli import options
from tilegate_cli.bench import output
from tilegate_cli.tables import print_table

if TYPE_CHECKING:
    from tilegate_benchmarks.video import VideoReport

commands = typer.Typer()
Codec = StrEnum("Codec", "h264 hevc vp8 vp9 av1")
_MOST_PHOTOS = 48
_FIGURES = ("", "seconds", "processor s", "views", "times real time", "tilegate is times as fast")
_INSERTS = ("frames", "inserts", "found by tilegate", "by the usual way", "by it only")


@commands.command()
def video(
    clips: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, help="Videos and folders. By default, clips are drawn."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="BUNDLE", help=f"{options.BUNDLE_HELP} By default, an untrained depth 18."
        ),
    ] = None,
    photos: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="A folder to draw the clips from. By default, samples."),
    ] = None,
    seconds: Annotated[float, typer.Option(min=1, help="The length of a drawn clip.")] = 60,
    height: Annotated[int, typer.Option(min=36, max=2160, help="Its height, at 16:9.")] = 720,
    codec: Annotated[Codec, typer.Option(help="Its codec.")] = Codec.h264,
    seed: Annotated[int, typer.Option(help="Which photos and scenes it has.")] = 0,
    rounds: Annotated[int, typer.Option(min=1, help="How often each clip is timed.")] = 3,
    as_json: options.JsonOption = False,
) -> None:
    """Video beside the usual way: decode with OpenCV, and judge every eighth frame."""
    from tilegate.files.inputs import find_files
    from tilegate_benchmarks.inputs import read_images
    from tilegate_benchmarks.video import Drawing, measure_video

    source: list[Path] | Drawing
    if clips:
        if not (source := list(map(Path, find_files(clips)))):
            raise InputError(f"there are no files in {', '.join(map(str, clips))}")
    else:
        size = (2 * round(height * 8 / 9), height - height % 2)
        source = Drawing(read_images(photos or [], _MOST_PHOTOS, seed), seconds, size, codec, seed)
    report = measure_video(options.named_bundle(model) if model else None, source, rounds)
    if as_json:
        output.print_json(report)
    else:
        _print_report(report)


def _print_report(report: "VideoReport") -> None:
    output.print_machine(report.machine)
    for name, clip in report.clips.items():
        print(f"\n{name}: {clip.duration_s:.0f} s, judged by {report.model}")
        ways = {"tilegate": clip.ours, "usual": clip.usual, "usual, tuned": clip.usual_tuned}
        rows = [
            (way, *vars(f).values(), clip.duration_s / f.seconds, f.seconds / clip.ours.seconds)
            for way, f in ways.items()
        ]
        print_table(_FIGURES, rows, decimals=2)
        if clip.inserts:
            print_table(_INSERTS, [tuple(vars(count).values()) for count in clip.inserts])
        print(f"Frames that only the usual way blocks: {clip.blocked_by_usual_only}")
    (_, short), (times, long) = report.peak_memory_mb.items()
    print(
        f"\nPeak memory with the sandbox: {short:.0f} MB, "
        f"and {long:.0f} MB ({long / short - 1:+.0%}) at {times} times the length."
    )
