"""A published classifier, loaded by its own library from safetensors and with no remote code."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from tilegate.bundle.manifest import Normalisation
from tilegate.errors import InputError
from tilegate.geometry import Geometry
from tilegate.networks.hub import Library, untrained_classifier

_WIDEST_UNCROPPED = 384  # from this size up, transformers' processors ignore their `crop_pct`


@dataclass(frozen=True)
class HubModel:
    library: Library
    config: dict[str, Any]
    model: nn.Module
    labels: list[str]
    geometry: Geometry
    normalisation: Normalisation
    prepare: Callable[[Image.Image], Tensor]
    """The library's own preprocessing, to `(3, side, side)`."""


def load_published(folder: Path, name: str) -> HubModel:
    if not any(folder.glob("*.safetensors")):
        raise InputError(f"{name} has no safetensors weights, and other formats can run code")
    try:
        config = json.loads((folder / "config.json").read_bytes())
        if "auto_map" in config:
            raise InputError(f"{name} needs code of its own, which tilegate does not run")
        return (
            _from_timm(folder, config) if "architecture" in config else _from_transformers(folder)
        )
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{name} is no timm or transformers image classifier: {cause}") from error


def _from_timm(folder: Path, config: dict[str, Any]) -> HubModel:
    import timm.data
    from safetensors.torch import load_file

    model = untrained_classifier("timm", config)
    model.load_state_dict(load_file(folder / "model.safetensors"))
    data = timm.data.resolve_data_config(pretrained_cfg=config["pretrained_cfg"])
    labels = config.get("label_names") or config["pretrained_cfg"].get("label_names")
    if labels is None and (subset := timm.data.infer_imagenet_subset(config)):
        labels = timm.data.ImageNetInfo(subset).label_descriptions()
    geometry = Geometry(
        grid=1,
        side=data["input_size"][-1],
        resample=data["interpolation"],
        crop=None if data["crop_mode"] == "squash" else data["crop_pct"],
    )
    return HubModel(
        "timm",
        config,
        model,
        list(labels or map(str, range(config["num_classes"]))),
        geometry,
        Normalisation(mean=data["mean"], std=data["std"]),
        timm.data.create_transform(**data),
    )


def _from_transformers(folder: Path) -> HubModel:
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    model, loading = AutoModelForImageClassification.from_pretrained(
        folder,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
    )
    if loading["missing_keys"]:  # transformers would leave them random
        raise ValueError(f"it has no weights for {min(loading['missing_keys'])}")
    if model.config.problem_type in ("multi_label_classification", "regression"):
        raise ValueError("its labels do not exclude each other")
    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    settings = processor.to_dict()
    side, crop = settings["size"].get("height"), None
    if edge := settings["size"].get("shortest_edge"):
        if settings.get("do_center_crop"):
            side = settings["crop_size"]["height"]
            crop = side / edge
        else:
            side, crop = edge, settings.get("crop_pct") if edge < _WIDEST_UNCROPPED else None
    resample = Image.Resampling(settings["resample"]).name.lower()
    mean, std = settings.get("image_mean"), settings.get("image_std")
    if not settings.get("do_normalize"):
        mean, std = (0, 0, 0), (1, 1, 1)
    return HubModel(
        "transformers",
        json.loads(model.config.to_json_string(use_diff=False)) | {"_name_or_path": ""},
        model.eval(),
        [model.config.id2label[index] for index in range(model.config.num_labels)],
        Geometry.model_validate({"grid": 1, "side": side, "resample": resample, "crop": crop}),
        Normalisation(mean=mean, std=std),
        lambda picture: processor(picture, return_tensors="pt")["pixel_values"][0],
    )
