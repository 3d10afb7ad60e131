"""A bundle from a user's own categories, each described by text prompts."""

from pathlib import Path

from tilegate.bundle import Bundle
from tilegate.decision.categories import load_categories
from tilegate.errors import InputError
from tilegate.networks.siglip import SiglipOptions
from tilegate_export import siglip_weights
from tilegate_export.precision import Precision
from tilegate_export.writer import export_network

SIDE = 160
"""100 patches instead of SigLIP's usual 196: twice as fast, for a small loss of accuracy."""


def export_prompts(file: Path, out: Path, precision: Precision = Precision.AUTO) -> Bundle:
    categories = load_categories(file)
    for category in categories:
        if not category.prompts or not all(map(str.strip, category.prompts)):
            raise InputError(f'{file}: [{category.name}] needs prompts = ["a photo of ...", ...]')
    options = SiglipOptions(side=SIDE, groups=tuple(category.group for category in categories))
    head = {"prompts.weight": siglip_weights.category_vectors(categories)}
    return export_network(
        siglip_weights.pretrained_network(options, head),
        out,
        name="prompts",
        categories=categories,
        licence=siglip_weights.LICENCE,
        calibrated=False,
        provenance=siglip_weights.PROVENANCE,
        precision=precision,
    )
