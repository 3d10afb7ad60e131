"""Setting a fifth of each category aside for validation, with duplicates kept together."""

import numpy as np
from PIL import Image
from scipy.sparse.csgraph import connected_components
from sklearn import config_context
from sklearn.neighbors import radius_neighbors_graph

from tilegate.contract import Array

VALIDATION_SHARE = 0.2
_THUMBNAIL_SIZE = (8, 8)
_DUPLICATE_DISTANCE = 0.06
_SEARCH_MEMORY_MIB = 32


def fingerprint(picture: Array) -> Array:
    """uint8 `(size, size, 3)` to a short vector that resizing and recompression barely change."""
    small = Image.fromarray(picture).resize(_THUMBNAIL_SIZE, Image.Resampling.BOX)
    pixels = np.asarray(small, np.float32).reshape(-1, 3) / 255
    colour = pixels.mean(axis=0)
    pattern = (pixels - colour).ravel()
    # The floor on the norm stops a flat picture's rounding noise from being amplified.
    return np.concatenate([pattern / max(float(np.linalg.norm(pattern)), 0.1), colour])


def choose_validation(fingerprints: Array, labels: Array, seed: int) -> Array:
    """Fingerprints `(pictures, n)` and labels `(pictures,)` to a mask `(pictures,)`.

    A category's last distinct picture always stays for training.
    """
    with config_context(working_memory=_SEARCH_MEMORY_MIB):
        neighbours = radius_neighbors_graph(fingerprints, _DUPLICATE_DISTANCE)
    groups = connected_components(neighbours, directed=False)[1]
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    random = np.random.default_rng(seed)
    chosen = []
    for label in np.unique(labels):
        candidates = random.permutation(np.flatnonzero(labels[firsts] == label))
        share = remaining = max(1, round(VALIDATION_SHARE * sizes[candidates].sum()))
        for group in candidates[:-1]:
            if sizes[group] <= remaining:
                chosen.append(group)
                remaining -= sizes[group]
        if remaining == share and len(candidates) > 1:  # every group is larger than the share
            chosen.append(candidates[sizes[candidates].argmin()])
    return np.isin(groups, chosen)
