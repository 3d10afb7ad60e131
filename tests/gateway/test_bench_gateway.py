import json

from tilegate_cli.main import run


def test_the_benchmark_times_each_case_and_checks_each_answer(mil_bundle, capsys):
    run(["bench", "gateway", f"--model={mil_bundle}", "--rounds=2", "--connections=6", "--json"])
    report = json.loads(capsys.readouterr().out)
    direct, *others = report["timings"]
    assert [timing["added_ms"] is None for timing in others] == [False] * 2 + [True] * 12
    assert all(0 < timing["p50_ms"] <= timing["p95_ms"] for timing in [direct, *others])
    assert [(crowd["wrong"], crowd["lost"]) for crowd in report["crowds"]] == [(0, 0), (0, 0)]
