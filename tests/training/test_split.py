import numpy as np
from PIL import Image

from tilegate.datasets.passes import read_picture
from tilegate.geometry import Geometry
from tilegate_training.batches import balanced_order
from tilegate_training.split import choose_validation, fingerprint


def distinct(count):
    return np.random.default_rng(0).normal(size=(count, 8))


def test_a_fifth_of_each_category_is_set_aside_by_the_seed():
    labels = np.repeat([0, 1, 2, 3], [100, 20, 2, 1])
    first, again, other = (choose_validation(distinct(123), labels, seed) for seed in (0, 0, 1))
    assert np.bincount(labels[first], minlength=4).tolist() == [20, 4, 1, 0]
    assert (first == again).all()
    assert (first != other).any()


def test_images_that_all_come_in_copies_still_give_a_validation_part():
    fingerprints = distinct(3).repeat(4, axis=0)
    assert choose_validation(fingerprints, np.zeros(12, int), 0).sum() == 4


def test_resized_and_recompressed_copies_stay_on_one_side(tmp_path, samples):
    fingerprints = []
    for path in samples.values():
        for turn in (0, 90, 180):
            photo = Image.open(path).convert("RGB").rotate(turn, expand=True)
            photo.save(tmp_path / "a.bmp")
            photo.save(tmp_path / "b.jpg", quality=40)
            photo.resize((photo.width // 3, photo.height // 3)).save(tmp_path / "c.webp")
            copies = (tmp_path / name for name in ("a.bmp", "b.jpg", "c.webp"))
            fingerprints += [fingerprint(read_picture(copy, Geometry())) for copy in copies]
    labels = np.zeros(len(fingerprints), int)
    labels[1] = 1  # one copy was labelled differently
    for seed in range(20):
        splits = choose_validation(np.stack(fingerprints), labels, seed).reshape(-1, 3)
        assert (splits.all(axis=1) == splits.any(axis=1)).all()
        assert splits.any()


def test_an_epoch_shows_a_rare_category_as_often_as_a_common_one():
    labels = np.repeat([0, 1], [95, 5])
    order = balanced_order(labels, 100, np.random.default_rng(0))
    assert np.bincount(labels[order]).tolist() == [50, 50]
    assert np.bincount(order)[95:].tolist() == [10] * 5
    assert np.bincount(order)[:95].max() == 1
