import json
import os
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tilegate import Moderator
from tilegate.bundle import Bundle
from tilegate.contract import LOGITS, TILES
from tilegate.datasets.passes import read_picture
from tilegate.datasets.sheets import read_sheet
from tilegate.geometry import Geometry
from tilegate_cli.main import run
from tilegate_export.trained import keeps_accuracy
from tilegate_training.run import Run, Split


def tilegate(*arguments):
    return run([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def small(categories_file):
    return ["--categories", str(categories_file), "--depth", "18"]


@pytest.fixture(scope="module")
def data(tmp_path_factory, write_images):
    return write_images(tmp_path_factory.mktemp("data"), cup=5, cat=5)


def last(folder):
    return torch.load(folder / "last.pt", weights_only=True)


def squares(folder, count, seed):
    """Grey noise with one small square somewhere: blue for a cup and red for a cat."""
    random = np.random.default_rng(seed)
    for name, colour in (("cup", (0, 0, 255)), ("cat", (255, 0, 0))):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            grey = Image.fromarray(random.integers(96, 160, (8, 8), dtype=np.uint8))
            picture = grey.resize((224, 224)).convert("RGB")
            row, column = random.integers(4, size=2)
            picture.paste(colour, (56 * column + 4, 56 * row + 4, 56 * column + 52, 56 * row + 52))
            picture.save(folder / name / f"{index}.png")


def test_a_run_learns_and_exports_without_its_images(tmp_path, small, capsys):
    images, folder, bundle = tmp_path / "images", tmp_path / "run", tmp_path / "bundle"
    squares(images, 10, seed=0)
    (images / "cat" / "broken.jpg").write_bytes(b"not a picture")
    assert tilegate("train", images, "--out", folder, *small, "--epochs=14", "--batch-size=4") == 0
    assert "broken.jpg" in capsys.readouterr().err
    assert [row.cells["path"] for row in read_sheet(folder / "skipped.csv")] == [
        str(images / "cat" / "broken.jpg")
    ]
    logs = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert len(logs.Scalars("validation/accuracy")) == 14

    shutil.rmtree(images)
    assert tilegate("export", folder, "--out", bundle, "--precision", "int8") == 0
    assert "Accuracy on 4 validation images" in capsys.readouterr().err
    assert Bundle.open(bundle).manifest.int8_deviation is not None
    squares(images, 5, seed=1)
    with Moderator(bundle) as moderator:
        verdicts = {path: moderator.classify(path.read_bytes()) for path in images.glob("*/*")}
    assert sum(verdict.category == path.parent.name for path, verdict in verdicts.items()) >= 9
    assert {verdict.intent for verdict in verdicts.values()} == {None}


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, data, small):
    arguments = ["train", str(data), *small, "--epochs", "3", "--batch-size", "4", "--out"]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    assert tilegate(*arguments, whole) == 0
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}  # they decide the order of sums
    command = [sys.executable, "-m", "tilegate_cli", *arguments, killed]
    with subprocess.Popen(command, env=os.environ | threads) as process:
        while process.poll() is None and not (killed / "last.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert len(last(killed)["history"]) < 3

    assert tilegate("train", data, "--out", killed, "--resume") == 0
    torch.testing.assert_close(last(killed)["network"], last(whole)["network"])


def test_two_processes_share_the_work(tmp_path, data, small):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "tilegate_cli"]
    arguments = ["train", data, "--out", tmp_path, *small, "--epochs=1", "--batch-size=2"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(launcher + arguments, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Epoch 1/1") == 1
    # Eight images, two to a process: one process alone would take four steps.
    assert {state["step"].item() for state in last(tmp_path)["optimiser"]["state"].values()} == {2}


@pytest.mark.parametrize(
    "variant",
    [
        ("--depth=16", "--pretrained=none", "--pooling=max", "--binary"),
        ("--no-se", "--pooling=average", "--recipe=paper"),
    ],
    ids=["vgg-max-binary", "plain-average-paper"],
)
def test_the_papers_variants_judge_as_they_were_trained(tmp_path, write_images, small, variant):
    images = write_images(tmp_path / "images", cup=2, cat=2)
    folder, bundle, photo = tmp_path / "run", tmp_path / "bundle", images / "cat" / "0.jpg"
    arguments = (*small, *variant, "--epochs=1", "--batch-size=2")
    assert tilegate("train", images, "--out", folder, *arguments) == 0
    assert tilegate("export", folder, "--out", bundle, "--precision", "float") == 0
    network = Run.open(folder).load_best()[0]
    tiles = network.geometry.split(read_picture(photo, network.geometry))
    expected = network(torch.tensor(tiles))[0].softmax(1)[0].tolist()
    with Moderator(bundle) as moderator:
        scores = moderator.classify(photo.read_bytes()).scores
    assert list(scores) == (["safe", "unsafe"] if "--binary" in variant else ["cup", "cat"])
    assert list(scores.values()) == pytest.approx(expected, abs=0.02)  # some processors use bf16


@pytest.mark.parametrize(("wrong", "kept"), [(0, True), (1, True), (2, False)])
def test_int8_is_dropped_when_it_costs_a_point(tmp_path, wrong, kept):
    np.arange(200, dtype=np.uint8).repeat(3).tofile(tmp_path / "pixels")
    geometry = Geometry(grid=1, side=1)
    validation = Split(tmp_path / "pixels", geometry, np.arange(200), np.zeros(200, int))

    def backbone_that_errs(times):
        return lambda tiles: {LOGITS.name: np.array([[0.5, tiles[TILES.name].max() < times]])}

    fp32, int8 = backbone_that_errs(10), backbone_that_errs(10 + wrong)
    assert keeps_accuracy(validation, fp32, int8, lambda logits: logits) == kept


def test_a_category_without_readable_images_is_named(tmp_path, write_images, small, capsys):
    images = write_images(tmp_path / "images", cup=3, cat=0)
    assert tilegate("train", images, "--out", tmp_path / "run", *small) == 2
    assert "has no images of 'cat'" in capsys.readouterr().err
    (images / "cat" / "empty.jpg").touch()
    assert tilegate("train", images, "--out", tmp_path / "run", *small) == 2
    assert "has no readable images of 'cat'" in capsys.readouterr().err


def test_a_run_is_never_overwritten_or_misread(tmp_path, data, small, capsys):
    def refusal(*arguments):
        assert tilegate(*arguments) == 2
        return capsys.readouterr().err.splitlines()[-1]

    folder = tmp_path / "run"
    start, export = ("train", data, "--out", folder), ("export", folder, "--out", tmp_path / "b")
    assert "is not a training run" in refusal(*export)
    assert "depth = 34" in refusal(*start, "--depth=34")
    assert "would be lost" in refusal("train", data, "--out", data, *small)
    assert tilegate(*start, *small, "--epochs=1", "--batch-size=8") == 0
    assert "pass --resume" in refusal(*start, *small)
    assert "started with depth 18" in refusal(*start, "--resume", "--depth=50")
    assert "readable images" in refusal(*export, "--calibration", tmp_path / "nowhere")
    os.truncate(folder / "last.pt", 1000)
    assert "last.pt is damaged" in refusal(*start, "--resume")
    os.truncate(folder / "best.safetensors", 1000)
    assert "best.safetensors is damaged" in refusal(*export)
    (folder / "run.json").write_text(json.dumps({"format_version": 2}))
    assert "run format 2" in refusal(*export)
