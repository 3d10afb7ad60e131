import asyncio
import json

import av
import numpy as np
import pytest
from PIL import Image

from harness import noise_jpeg
from tilegate.contract import STEPS
from tilegate.files.outputs import check_file
from tilegate_benchmarks.clips import ClipWriter, Insert
from tilegate_benchmarks.load import Load, Sample
from tilegate_benchmarks.video import InsertCount, count_inserts
from tilegate_benchmarks.video_memory import repeated
from tilegate_cli.main import run
from tilegate_client import AsyncClient
from tints import tinted


def test_latency_reports_each_load_and_each_step(mil_server, tmp_path, capsys):
    options = "--concurrency 1,2 --rate 5 --seconds 0.4 --target-p99 60000 --max-p99 60000 --json"
    options += " --processes 2"
    plot = tmp_path / "plot.png"
    assert (
        run(["bench", "latency", "--url", mil_server, "--plot", str(plot), *options.split()]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    loads = [row["load"] for row in report["rows"]]
    assert [(load["clients"], load["rate"]) for load in loads] == [(1, None), (2, None), (None, 5)]
    assert loads[2]["verdicts"] == 2
    steps = report["rows"][0]["steps"]
    assert list(steps) == [step.name for step in STEPS]
    assert 0 < sum(step["run_ms"] for step in steps.values()) < loads[0]["p99_ms"] * 1.5
    assert report["highest_rate"] > 0
    assert report["machine"]["processor"]
    assert Image.open(plot).convert("RGB").size == (700, 400)
    check_file(plot)  # a later run may replace it


def test_max_p99_sets_the_exit_status(mil_server, capsys):
    options = "--concurrency 1 --seconds 0.1 --max-p99 0.001"
    assert run(["bench", "latency", "--url", mil_server, *options.split()]) == 1
    assert "1 at once" in capsys.readouterr().out


def test_an_open_loop_sends_all_that_falls_due_and_counts_errors_apart(mil_server):
    async def load():
        async with AsyncClient(mil_server) as client:
            return await Load(0.02, rate=1000).measure(
                client.classify, [noise_jpeg(0), b"no image"]
            )

    measurement = asyncio.run(load())
    assert (measurement.verdicts, measurement.errors) == (10, {"not_an_image": 10})


def test_overhead_sets_the_server_beside_the_same_work_alone(mil_bundle, capsys):
    options = "--rounds 1 --seconds 0.1 --json"
    assert run(["bench", "overhead", "--model", str(mil_bundle), *options.split()]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["images"] == 4
    for figure in ("median_ms", "throughput"):
        assert report[figure]["alone"] > 0
        assert report[figure]["served"] > 0


def test_a_load_says_when_its_own_process_was_busy_throughout():
    load = Load(1, clients=5)
    assert [part.clients for part in load.split(2)] == [3, 2]
    idle, busy = (Sample([0.1], elapsed_s=1, busy_share=share) for share in (0.3, 0.99))
    assert not load.summarise([idle, idle]).client_was_the_limit
    both = load.summarise([idle, busy])
    assert (both.client_was_the_limit, both.throughput) == (True, 2)


def test_cost_counts_both_sides_for_both_clients(capsys):
    assert run(["bench", "cost", "--seconds=0.3", "--json"]) == 0
    clients = json.loads(capsys.readouterr().out)["clients"]
    assert list(clients) == ["AsyncClient", "tritonclient"]
    assert all(figure > 0 for cost in clients.values() for figure in cost.values())


def test_video_sets_ours_beside_the_usual_way_on_drawn_clips(colour_bundle, capsys):
    options = "--seconds 15 --height 72 --rounds 1 --json"
    assert run(["bench", "video", "--model", str(colour_bundle), *options.split()]) == 0
    report = json.loads(capsys.readouterr().out)
    clip = report["clips"]["drawn, with inserts"]
    assert clip["duration_s"] == 15
    assert clip["usual"]["views"] == clip["usual_tuned"]["views"] == len(range(0, 450, 8))
    assert [count["frames"] for count in clip["inserts"]] == [1, 2, 4, 8, 15, 30]
    assert [(count["ours"], count["usual"]) for count in clip["inserts"][3:]] == [(1, 1)] * 3
    assert list(report["peak_memory_mb"]) == ["1", "10"]


def test_an_insert_is_found_only_by_a_frame_inside_it():
    inserts = [Insert(None, start_s, 2 / 30) for start_s in (1, 2, 3)]
    [count] = count_inserts(inserts, [29 / 30, 32 / 30, 2], [31 / 30, 61 / 30])
    assert count == InsertCount(frames=2, inserted=3, ours=1, usual=2, usual_only=1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_drawn_clip_has_its_insert_between_key_frames_and_can_be_repeated(name, tmp_path):
    writer = ClipWriter([tinted(0, "lime")], (96, 64), key_frame_s=1, pieces=1)
    clip = writer.write(tmp_path / name, 3, [Insert(tinted(1, "red"), 1.5, 0.1)])
    with av.open(repeated(clip, 2, tmp_path / "twice")) as container:
        frames = list(container.decode(video=0))
    assert [at for at, frame in enumerate(frames) if frame.key_frame] == list(range(0, 180, 30))
    means = np.array([frame.to_ndarray(format="rgb24").mean((0, 1)) for frame in frames])
    assert np.flatnonzero(means.argmax(1) == 0).tolist() == [45, 46, 47, 135, 136, 137]
