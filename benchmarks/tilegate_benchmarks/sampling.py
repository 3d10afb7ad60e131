"""How well collages are judged: `python -m tilegate_benchmarks.sampling BUNDLE SUBJECTS PHOTOS`.

SUBJECTS is a folder of pictures that the bundle blocks, and PHOTOS a folder of ordinary ones.
"""

import random
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from PIL import Image

from tilegate import Action, Moderator
from tilegate.files.inputs import find_files
from tilegate_benchmarks.collages import LAYOUTS, draw_collage
from tilegate_benchmarks.inputs import encoded

_SHEETS = 30
_SEED = 2027


def count_blocks(
    moderator: Moderator, kind: str, subjects: Sequence[Image.Image], photos: Sequence[Image.Image]
) -> tuple[int, int]:
    """The collages that are blocked, and those with a picture that is blocked on its own."""
    chance, together, one_by_one = random.Random(_SEED), 0, 0
    for _ in range(_SHEETS):
        collage = draw_collage(kind, chance.choice(subjects), photos, chance)
        together += moderator.classify(collage.data).action is Action.BLOCK
        alone = (moderator.classify(encoded(each, "PNG")) for each in collage.thumbnails)
        one_by_one += any(verdict.action is Action.BLOCK for verdict in alone)
    return together, one_by_one


def main(bundle: str, subject_folder: str, photo_folder: str) -> None:
    subjects, photos = ([*map(Path, find_files([each]))] for each in (subject_folder, photo_folder))
    with Moderator(bundle) as moderator:
        verdicts = [moderator.classify(file) for file in photos]
        print(f"Views for each photo: {sum(each.views for each in verdicts) / len(photos):.3f}")
        blocked, ordinary = [*map(_opened, subjects)], [*map(_opened, photos)]
        allowed = [p for p, v in zip(ordinary, verdicts, strict=True) if v.action is Action.ALLOW]
        mixes = {
            "one subject among allowed photos": (blocked, allowed),
            "any photos": (ordinary, ordinary),
            "allowed photos": (allowed, allowed),
        }
        print(f"Of {_SHEETS} collages, those blocked / those with a picture that is blocked alone")
        for (mix, sources), kind in product(mixes.items(), LAYOUTS):
            together, one_by_one = count_blocks(moderator, kind, *sources)
            print(f"{mix:<34}{kind:<17}{together:3} / {one_by_one}", flush=True)


def _opened(file: Path) -> Image.Image:
    picture = Image.open(file).convert("RGB")
    picture.thumbnail((640, 640))
    return picture


if __name__ == "__main__":
    main(*sys.argv[1:])
