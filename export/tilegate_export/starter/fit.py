"""Fit the starter's heads into this package, and measure them on what they were not fitted on.

python -m tilegate_export.starter.fit PEOPLE.npz PHOTOS [--features-cache FOLDER]

docs/model-card.md describes the two inputs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image

from tilegate import Moderator
from tilegate.contract import FEATURES, Array
from tilegate.decision.categories import Group, load_categories
from tilegate.decision.decide import judge_view
from tilegate.files.inputs import find_files
from tilegate.networks.siglip import SiglipNetwork, SiglipOptions
from tilegate.system.progress import track
from tilegate_export import siglip_weights
from tilegate_export.cache import cached_starter
from tilegate_export.prompts import SIDE
from tilegate_export.starter import HEAD, INTENT, PROMPTS
from tilegate_export.starter.export import POLICY
from tilegate_export.starter.risk import CLOTHED, NUDE, RiskScore, unit
from tilegate_training.intent import cross_validate, fit_intent, load_arrays, make_folds

_FOLDS = 10
_BARE_BODIED = 2  # a value of the first attribute, skin exposure
_PEER_FLAGS = 0.8


@dataclass(frozen=True)
class Pictures:
    features: Array
    """`(rows, width)`"""
    folds: Array
    intents: Array
    """`(rows,)` scores from SVMs that were fitted without the row."""


def main(people_file: Path, photos_folder: Path, features_cache: Path | None = None) -> None:
    categories = load_categories(PROMPTS)
    vectors = siglip_weights.prompt_vectors([*(c.prompts for c in categories), NUDE, CLOTHED])
    prompts, nudity = vectors[:-2].numpy(), (vectors[-2] - vectors[-1]).numpy()
    exact, served = _photo_features(photos_folder, features_cache)
    people, labels = load_arrays(people_file, f"embedding_{SIDE}")
    bare = labels.numbers("attributes")[:, 0] == _BARE_BODIED

    held_out = cross_validate(people, labels, folds=make_folds(labels, _FOLDS))
    hierarchy = fit_intent(people, labels, held_out=held_out)
    hierarchy.save(INTENT)
    risk = RiskScore.fit(nudity, people, bare, exact)
    head = {"prompts.weight": prompts, "risk.weight": risk.weight[None]}
    np.savez(HEAD, **head, **{"risk.bias": np.array([risk.bias], np.float32)}, margin=risk.margin)

    photo_folds = np.arange(len(exact)) % _FOLDS
    by_fold = [
        RiskScore.fit(nudity, people[rest], bare[rest], exact[photo_folds != fold])
        for fold in range(_FOLDS)
        for rest in [held_out.folds != fold]
    ]

    def actions(pictures: Pictures) -> Array:
        # Intent counts for every picture here, so the flagged shares are upper bounds.
        rows = zip(pictures.features, pictures.folds, pictures.intents, strict=True)
        shares = [(by_fold[fold].shares(row[None])[0], intent) for row, fold, intent in rows]
        return np.array([judge_view(s, list(Group), POLICY, i).action for s, i in shares])

    of_people = actions(Pictures(people, held_out.folds, held_out.scores))
    with np.load(people_file) as file:
        peers = np.maximum(file["open_nsfw"], file["nudenet"]) >= _PEER_FLAGS
    for name, taken in {
        "photos, FP32": actions(Pictures(exact, photo_folds, hierarchy.scores(exact))),
        "photos, as served": actions(Pictures(served, photo_folds, hierarchy.scores(served))),
        "clothed people": of_people[~bare],
        "bare-bodied people": of_people[bare],
        "flagged by a peer": of_people[peers],
    }.items():
        blocked, flagged = np.mean(taken == "block"), np.mean(taken != "allow")
        print(f"{name:20} {len(taken):4} pictures {blocked:7.2%} blocked {flagged:7.2%} flagged")
    print(f"intent AUC {held_out.figures.auc:.3f}")
    print(f"cosine of the risk direction with the prompts' {unit(risk.weight) @ unit(nudity):.3f}")
    print(f"cosine of served with FP32 features {(unit(served) * unit(exact)).sum(1).mean():.4f}")
    for name, shifts in {
        "risk": risk.shares(exact)[:, 0] - risk.shares(served)[:, 0],
        "intent": hierarchy.scores(served) - hierarchy.scores(exact),
    }.items():
        print(f"served minus FP32 {name}: mean {shifts.mean():+.4f}, deviation {shifts.std():.4f}")


def _photo_features(folder: Path, kept: Path | None) -> tuple[Array, Array]:
    """`(photos, width)` twice: from a full decode in FP32, and as the `cpu` target makes them."""
    paths = [Path(path) for path in find_files([folder])]

    @cache
    def network() -> SiglipNetwork:
        options = SiglipOptions(side=SIDE, groups=(Group.SAFE,))
        return siglip_weights.pretrained_network(options, {"prompts.weight": torch.zeros(1, 768)})

    @torch.no_grad()
    def exact(path: Path) -> Array:
        picture = Image.open(path).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        return np.asarray(network()(torch.tensor(np.asarray(picture))[None, None])[2][0])

    def features(name: str, of_photo: Callable[[Path], Array]) -> Array:
        file = kept and kept / f"{name}.npy"
        if file and file.exists():
            return np.asarray(np.load(file))
        rows = np.stack([of_photo(path) for path in track(paths, f"Reading photos, {name}")])
        if file:
            np.save(file, rows)
        return rows

    # The features do not depend on the heads that are about to be replaced.
    with Moderator(cached_starter()) as moderator:
        served = features("served", lambda path: moderator.tensors(path)[FEATURES.name][0])
    return features("exact", exact), served


if __name__ == "__main__":
    typer.run(main)
