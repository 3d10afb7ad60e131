"""A published classifier as a bundle."""

from pathlib import Path

import torch
from huggingface_hub import ModelCard
from PIL import Image
from torch import nn

from tilegate.bundle import Bundle
from tilegate.decision.categories import load_categories
from tilegate.errors import InputError
from tilegate.networks.base import Normalise
from tilegate.networks.hub import HubNetwork, HubOptions
from tilegate.system.progress import console
from tilegate_export.calibration import tiles_in
from tilegate_export.download import download
from tilegate_export.hub.labels import assign_labels, known_categories
from tilegate_export.hub.published import HubModel, load_published
from tilegate_export.precision import Precision
from tilegate_export.samples import sample_photos
from tilegate_export.writer import export_network, tiles_of

_MOST_STEM_CONVOLUTIONS = 4  # a transformer has no more than these
_LARGEST_PIXEL_ERROR = 2 / 255  # on average: rounding, and not another crop or scale


def export_hub(
    name: str,
    out: Path,
    categories_file: Path | None = None,
    calibration: Path | None = None,
    precision: Precision = Precision.AUTO,
) -> Bundle:
    """`name` is a model on the Hugging Face hub, or a folder that holds one."""
    categories = load_categories(categories_file) if categories_file else None
    is_local = Path(name).is_dir()
    folder = Path(name) if is_local else download(name)
    published = load_published(folder, name)
    categories = categories or known_categories(published.labels)
    _check_preprocessing(published, name)
    options = HubOptions(
        library=published.library,
        config=published.config,
        geometry=published.geometry,
        normalisation=published.normalisation,
        label_categories=assign_labels(published.labels, categories),
    )

    tiles = None
    convolutions = sum(isinstance(module, nn.Conv2d) for module in published.model.modules())
    if convolutions > _MOST_STEM_CONVOLUTIONS and precision is not Precision.FLOAT:
        needs = "INT8 for a convolutional model needs --calibration DIR, a folder of usual images"
        if calibration:
            tiles = tiles_in(calibration, published.geometry)
        elif precision is Precision.INT8:
            raise InputError(needs)
        else:
            console.print(f"{needs}; this bundle stays in FP32")
            precision = Precision.FLOAT

    card = folder / "README.md"
    licence = card.exists() and ModelCard.load(card, ignore_metadata_errors=True).data.license
    source = folder.resolve().name if is_local else name
    return export_network(
        HubNetwork(published.model, options),
        out,
        name=source.rpartition("/")[2],
        categories=categories,
        licence=str(licence or "Not stated by its publisher"),
        calibrated=False,
        provenance={"model": source},
        precision=precision,
        calibration=tiles,
    )


def _check_preprocessing(published: HubModel, name: str) -> None:
    photo = sample_photos()["coffee"]
    tiles = torch.from_numpy(tiles_of([photo], published.geometry))
    ours = Normalise(published.normalisation)(tiles)[0]
    theirs = published.prepare(Image.open(photo).convert("RGB"))
    limit = _LARGEST_PIXEL_ERROR / min(published.normalisation.std)
    if ours.shape != theirs.shape or (ours - theirs).abs().mean() > limit:
        raise InputError(f"{name} prepares pictures in a way that tilegate cannot reproduce")
