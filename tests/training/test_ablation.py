import numpy as np
import pytest

from tilegate_benchmarks.ablation import mcnemar
from tilegate_cli.main import run
from tilegate_training.run import Run


def test_each_variant_differs_from_the_full_model_in_one_setting(
    tmp_path, write_images, categories_file, capsys
):
    images = write_images(tmp_path / "images", cup=2, cat=2)
    arguments = [images, images, "--out", tmp_path / "runs", "--categories", categories_file]
    options = ["--depth=18", "--epochs=1", "--batch-size=2"]
    assert run(["bench", "ablation", *map(str, arguments), *options]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:6]]
    full, *others = (set(Run.open(tmp_path / "runs" / name).config) for name in names)
    assert [other - full for other in others] == [
        {("se", False)},
        {("pooling", "max")},
        {("pooling", "average")},
        {("binary", True)},
    ]


def test_only_images_on_which_models_differ_count_as_evidence():
    first = np.array([True] * 5 + [True, False] * 50)
    second = np.array([False] * 5 + [True, False] * 50)
    assert mcnemar(first, second) == pytest.approx(2 * 0.5**5)
    assert mcnemar(first, first) == 1
