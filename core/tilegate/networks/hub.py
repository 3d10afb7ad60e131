"""Any timm or transformers image classifier, as the ensemble's two engines.

The picture is one tile and one instance. That instance is the classifier's logits, after the
features that they came from where those can be had, so that intent can be trained on them.
"""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from tilegate.bundle.manifest import Architecture, Normalisation
from tilegate.files.settings import Settings
from tilegate.geometry import Geometry
from tilegate.networks.base import Network, Normalise

Library = Literal["timm", "transformers"]


class HubOptions(Settings):
    library: Library
    config: dict[str, Any]
    """The model's own config.json."""
    geometry: Geometry
    normalisation: Normalisation
    label_categories: tuple[int, ...]
    """For each of the model's labels, the index of its category."""


def untrained_classifier(library: Library, config: Mapping[str, Any]) -> nn.Module:
    model: nn.Module
    if library == "timm":
        import timm

        arguments = {**config.get("model_args", {}), "num_classes": config["num_classes"]}
        model = timm.create_model(config["architecture"], exportable=True, **arguments)
    else:
        from transformers import AutoConfig, AutoModelForImageClassification

        model = AutoModelForImageClassification.from_config(
            AutoConfig.for_model(**config), trust_remote_code=False, dtype=torch.float32
        )
    return model.eval()


class WholeClassifier(nn.Module):
    def __init__(self, model: nn.Module, options: HubOptions) -> None:
        super().__init__()
        self.normalise = Normalise(options.normalisation)
        self.model = model
        self.library = options.library
        self.features: list[Tensor] = []
        labels = len(options.label_categories)
        heads = [
            m for m in model.modules() if isinstance(m, nn.Linear) and m.out_features == labels
        ]
        if heads:
            heads[-1].register_forward_pre_hook(lambda _, inputs: self.features.append(inputs[0]))

    def forward(self, tiles: Tensor) -> Tensor:
        self.features.clear()
        output = self.model(self.normalise(tiles))
        logits = output if self.library == "timm" else output.logits
        features = [f for f in self.features[-1:] if f.dim() == 2]
        return torch.cat([*features, logits], dim=1).unsqueeze(1)


class LabelMerging(nn.Module):
    """A category's probability is the sum of its labels'."""

    membership: Tensor

    def __init__(self, label_categories: tuple[int, ...]) -> None:
        super().__init__()
        self.labels = len(label_categories)
        membership = nn.functional.one_hot(torch.tensor(label_categories)).T.float()
        self.register_buffer("membership", membership, persistent=False)

    def forward(self, instances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outsiders = (self.membership - 1) * 1e3
        logits = (instances[:, :, -self.labels :] + outsiders).logsumexp(dim=2)
        return logits, instances[:, :, 0].softmax(dim=1), instances[:, 0]


class HubNetwork(Network):
    def __init__(self, model: nn.Module, options: HubOptions) -> None:
        super().__init__()
        self.architecture = Architecture(kind="hub", options=options.model_dump(mode="json"))
        self.geometry = options.geometry
        self.normalisation = options.normalisation
        self.backbone = WholeClassifier(model, options)
        self.pooling = LabelMerging(options.label_categories)


def build(options: Mapping[str, object]) -> HubNetwork:
    parsed = HubOptions.model_validate(options)
    return HubNetwork(untrained_classifier(parsed.library, parsed.config), parsed)
