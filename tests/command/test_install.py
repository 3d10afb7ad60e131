import json
import subprocess
import sys
import venv
from pathlib import Path

from harness import tilegate

ROOT = Path(__file__).parents[2]


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from tilegate_cli.main import run; run(['--help']);"
        "assert not {'numpy', 'PIL', 'pydantic', 'grpc', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_the_base_install_calls_a_server_and_names_the_extra_for_the_rest(
    cats_server, cats_bundle, samples, tmp_path
):
    venv.create(tmp_path / "env", symlinks=True)
    install = ["--python", tmp_path / "env/bin/python", "install", "--quiet", "--no-compile", ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch"))

    def installed(*arguments):
        command = [tmp_path / "env/bin/tilegate", *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)

    scan = ("scan", samples["chelsea"], "--json", "--url", cats_server)
    result = installed(*scan, "--report", "report.html")
    assert (result.returncode, json.loads(result.stdout)["action"]) == (1, "block")
    assert result.stdout == tilegate(*scan).stdout
    assert (tmp_path / "report.html").exists()
    for arguments, extra in (
        (("scan", samples["chelsea"], "--model", cats_bundle), "cpu"),
        (("serve",), "server"),
        (("export", "starter", "--out", "bundle"), "export"),
    ):
        result = installed(*arguments)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert f"tilegate[{extra}]" in result.stderr
