"""What `make demo` shows: sample photos, judged by a real Triton over gRPC."""

import shutil
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

from tilegate.errors import TilegateError
from tilegate_benchmarks.server_process import BackgroundServer
from tilegate_cli.console import say
from tilegate_cli.main import run
from tilegate_client import Client
from tilegate_export import starter_bundle
from tilegate_export.cache import cached_prompts
from tilegate_export.samples import sample_photos

HERE = Path(__file__).resolve().parent


def scan(server: BackgroundServer, photos: list[str]) -> None:
    print(server.wait_for("^The backbone").string, f"in Triton at {server.address}")
    if run(["scan", "--url", server.address, *photos]) == 2:
        sys.exit(2)
    seconds = []
    with Client(server.address) as client:
        for data in [Path(photo).read_bytes() for photo in photos] * 3:
            started = time.perf_counter()
            client.classify(data)
            seconds.append(time.perf_counter() - started)
    print(f"{median(seconds) * 1000:.0f} ms a photo, from bytes to verdict (median)")


def demo() -> None:
    starter, no_cats = starter_bundle(), cached_prompts(HERE / "no_cats.toml")
    photos = [shutil.copyfile(path, path.name) for path in sample_photos().values()]

    print("\nThe starter model, which looks for adult content:")
    with BackgroundServer(starter) as server:
        scan(server, photos)

    print('\nA harmless stand-in, "no cats", to show a block:')
    with BackgroundServer(no_cats, "--policy", HERE / "policy.toml") as server:
        scan(server, photos)
        print("\nThe same cat on the same server, under two profiles:")
        with Client(server.address) as client:
            for profile in ("pupils", "staff"):
                verdict = client.classify(Path("chelsea.png"), profile=profile)
                print(f"{profile:<7} {verdict.action:<7} {verdict.reason}")


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            demo()
    except TilegateError as error:
        say(f"error: {error}")
        sys.exit(2)
