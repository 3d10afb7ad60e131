"""How well collages are judged: `python -m tilegate_benchmarks.sampling BUNDLE SUBJECTS PHOTOS`.

SUBJECTS is a folder of pictures that the bundle blocks, and PHOTOS a folder of ordinary ones.
"""

import random
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from tilegate import Action, Moderator
from tilegate.files.inputs import find_files
from tilegate_benchmarks.collages import LAYOUTS, draw_collage
from tilegate_benchmarks.inputs import encoded

_SHEETS = 40
_SEED = 2027


def count_blocks(
    moderator: Moderator, kind: str, subjects: Sequence[Image.Image], photos: Sequence[Image.Image]
) -> Counter[str]:
    chance, counts = random.Random(_SEED), Counter[str]()
    for _ in range(_SHEETS):
        mixed = draw_collage(kind, chance.choice(subjects), photos, chance)
        clean = draw_collage(kind, chance.choice(photos), photos, chance)
        cases = {
            "with the subject": [mixed.data],
            "the subject alone": [encoded(mixed.thumbnails[0], "PNG")],
            "without it": [clean.data],
            "one by one": [encoded(thumbnail, "PNG") for thumbnail in clean.thumbnails],
        }
        for name, files in cases.items():
            counts[name] += any(
                each.action == Action.BLOCK for each in moderator.classify_many(files)
            )
    return counts


def main(bundle: str, subjects: str, photos: str) -> None:
    with Moderator(bundle) as moderator:
        files = [*map(Path, find_files([Path(photos)]))]
        verdicts = [moderator.classify(file) for file in files]
        print(f"Views for each photo: {sum(each.views for each in verdicts) / len(files):.3f}")
        # Only photos that pass on their own, so that a block shows what the collage added.
        others = [_opened(f) for f, v in zip(files, verdicts, strict=True) if v.action == "allow"]
        blocked = [_opened(Path(file)) for file in find_files([Path(subjects)])]
        print(f"Blocked, of {_SHEETS} collages of each kind:")
        for kind in LAYOUTS:
            counts = count_blocks(moderator, kind, blocked, others)
            print(f"{kind:<16}", ", ".join(f"{name} {n}" for name, n in counts.items()), flush=True)


def _opened(file: Path) -> Image.Image:
    picture = Image.open(file).convert("RGB")
    picture.thumbnail((640, 640))
    return picture


if __name__ == "__main__":
    main(*sys.argv[1:])
