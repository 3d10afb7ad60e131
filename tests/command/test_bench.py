import asyncio
import json

from PIL import Image

from harness import noise_jpeg
from tilegate.contract import STEPS
from tilegate.files.outputs import check_file
from tilegate_benchmarks.load import Load, Sample
from tilegate_cli.main import run
from tilegate_client import AsyncClient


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
