import numpy as np
import pytest
from PIL import Image

from tilegate.bundle import Bundle
from tilegate_cli.main import run


@pytest.fixture(scope="session")
def write_crops(samples):
    def write(folder, names, count, seed):
        """Random parts of the sample photos, `count` of each."""
        random = np.random.default_rng(seed)
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            photo = Image.open(samples[name]).convert("RGB")
            for index in range(count):
                side = random.integers(120, min(photo.size))
                x, y = (random.integers(length - side) for length in photo.size)
                photo.crop(tuple(map(int, (x, y, x + side, y + side)))).save(
                    folder / f"{name}{index}.jpg"
                )
        return folder

    return write


@pytest.fixture(scope="session")
def trained(write_crops, tmp_path_factory):
    """Depth 18 from ImageNet's weights, trained briefly to tell the cat from the cup."""
    folder = tmp_path_factory.mktemp("trained")
    write_crops(folder / "data/cat", ["chelsea"], 16, seed=0)
    write_crops(folder / "data/cup", ["coffee"], 16, seed=0)
    categories = folder / "categories.toml"
    categories.write_text('[cup]\ngroup = "safe"\n[cat]\ngroup = "restricted"\n')
    settings = [f"--categories={categories}", "--depth=18", "--epochs=1", "--batch-size=4"]
    assert run(["train", str(folder / "data"), f"--out={folder / 'run'}", *settings]) == 0
    assert (
        run(["export", str(folder / "run"), f"--out={folder / 'bundle'}", "--precision=float"]) == 0
    )
    return Bundle.open(folder / "bundle")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEGATE_CACHE", str(tmp_path / "cache"))
