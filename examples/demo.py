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


def show(title: str, bundle: Path, photos: list[str]) -> int:
    """Serve a bundle and scan the photos. Returns the scan's exit status."""
    print(f"\n{title}", flush=True)
    with BackgroundServer(bundle) as server, Client(server.address) as client:
        print(server.wait_for("^The backbone").string, f"in Triton at {server.address}", flush=True)
        status = run(["scan", "--url", server.address, *photos])
        seconds = []
        for data in [Path(photo).read_bytes() for photo in photos] * 3:
            started = time.perf_counter()
            client.classify(data)
            seconds.append(time.perf_counter() - started)
    print(f"{median(seconds) * 1000:.0f} ms a photo, from bytes to verdict (median)", flush=True)
    return status


def demo() -> int:
    bundles = {
        "The starter model, which looks for adult content:": starter_bundle(),
        'A harmless stand-in, "no cats", to show a block:': cached_prompts(
            Path(__file__).with_name("no_cats.toml")
        ),
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        photos = [shutil.copyfile(path, path.name) for path in sample_photos().values()]
        statuses = [show(title, bundle, photos) for title, bundle in bundles.items()]
    return 2 if 2 in statuses else 0


if __name__ == "__main__":
    try:
        sys.exit(demo())
    except TilegateError as error:
        say(f"error: {error}")
        sys.exit(2)
