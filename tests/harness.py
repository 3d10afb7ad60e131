"""What tests in several folders share, besides fixtures."""

import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tilegate.decision.categories import DEFAULT_CATEGORIES
from tilegate_benchmarks.server_process import BackgroundServer
from tilegate_export.precision import Precision

__all__ = ["BackgroundServer"]


def tilegate(*arguments, **options):
    """Run the command in a process of its own."""
    command = [sys.executable, "-m", "tilegate_cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def in_namespaces(kinds, arguments, **options):
    """Run Python as root of new Linux namespaces, and return what it prints."""
    unshare = ["unshare", "--map-root-user", *kinds.split()]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this user cannot make namespaces")
    done = subprocess.run([*unshare, sys.executable, *arguments], capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def export_mil(out, *, depth=18, seed=0, categories=DEFAULT_CATEGORIES, **options):
    """Export an FP32 SE-ResNet-MIL with random weights, and return the network."""
    import torch

    from tilegate.networks.mil import MilNetwork, MilOptions
    from tilegate_export.writer import export_network

    torch.manual_seed(seed)
    network = MilNetwork(MilOptions(categories=len(categories), depth=depth, **options)).eval()
    export_network(
        network,
        out,
        name=f"mil{depth}",
        categories=categories,
        licence="Apache-2.0",
        calibrated=False,
        provenance={"weights": "random"},
        precision=Precision.FLOAT,
    )
    return network


def noise_jpeg(seed, size=(96, 64)):
    """Coloured blotches, different for each seed."""
    pixels = np.random.default_rng(seed).integers(256, size=(4, 6, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC).save(file, "JPEG")
    return file.getvalue()


def noise_animation(*seeds):
    """One view for each seed."""
    first, *rest = (Image.open(io.BytesIO(noise_jpeg(seed))) for seed in seeds)
    first.save(file := io.BytesIO(), "PNG", save_all=True, append_images=rest, duration=500)
    return file.getvalue()
