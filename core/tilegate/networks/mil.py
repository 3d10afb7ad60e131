"""SE-ResNet-MIL (Wu and Xie 2023), with the variants of that paper's Tables 4 to 6."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Literal

import torch
from pydantic import Field, JsonValue, PositiveInt
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import SEModule
from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from torch import Tensor, nn
from torchvision.models import vgg

from tilegate.bundle.manifest import Architecture, Normalisation
from tilegate.files.settings import Settings
from tilegate.geometry import Geometry
from tilegate.networks.base import Network, Normalise

Depth = Literal[16, 18, 50, 101, 152]
"""16 is VGG-16, and the others are ResNets."""
PoolingKind = Literal["attention", "max", "average"]

KIND = "mil"
VGG_DEPTH = 16
ATTENTION_WIDTH = 128
IMAGENET = Normalisation(mean=IMAGENET_DEFAULT_MEAN, std=IMAGENET_DEFAULT_STD)
_RESNETS = {
    18: (BasicBlock, (2, 2, 2, 2)),
    50: (Bottleneck, (3, 4, 6, 3)),
    101: (Bottleneck, (3, 4, 23, 3)),
    152: (Bottleneck, (3, 8, 36, 3)),
}


class MilOptions(Settings):
    categories: int = Field(default=7, ge=2)
    depth: Depth = 152
    se: bool = True
    pooling: PoolingKind = "attention"
    grid: PositiveInt = 4
    side: int = Field(default=56, ge=32)

    @property
    def geometry(self) -> Geometry:
        return Geometry(grid=self.grid, side=self.side)


class TileBackbone(nn.Module):
    """uint8 `(views, tiles, side, side, 3)` to `(views, tiles, width)`, each tile on its own."""

    def __init__(self, options: MilOptions) -> None:
        super().__init__()
        self.normalise = Normalise(IMAGENET)
        # The layers keep timm's names, so that its weights load by name.
        self.layers, self.width = _vgg(options) if options.depth == VGG_DEPTH else _resnet(options)

    def forward(self, tiles: Tensor) -> Tensor:
        maps: Tensor = self.layers(self.normalise(tiles))
        return maps.mean((2, 3), keepdim=True).reshape(-1, tiles.shape[1], self.width)


def _resnet(options: MilOptions) -> tuple[nn.Sequential, int]:
    block, counts = _RESNETS[options.depth]
    resnet = ResNet(
        block, counts, num_classes=0, block_args={"attn_layer": SEModule if options.se else None}
    )
    for module in resnet.modules():
        if isinstance(module, block):
            # timm's zero would switch every branch off, and an export's check would not see
            # inside them. This scale keeps the sum of the branches near 1 at any depth.
            last_norm = module.bn2 if block is BasicBlock else module.bn3
            nn.init.constant_(last_norm.weight, sum(counts) ** -0.5)
    layers = OrderedDict(resnet.named_children())
    del layers["global_pool"], layers["fc"]
    return nn.Sequential(layers), resnet.num_features


def _vgg(options: MilOptions) -> tuple[nn.Sequential, int]:
    features = vgg.make_layers(vgg.cfgs["D"])
    width = 0
    for index, layer in enumerate(features):
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            width = layer.out_channels
        elif isinstance(layer, nn.MaxPool2d) and options.se:
            features[index] = nn.Sequential(OrderedDict(se=SEModule(width), pool=layer))
    return nn.Sequential(OrderedDict(features=features)), width


class Pooling(nn.Module):
    """`(views, instances, width)` to logits, attention and features, as `Network` describes."""

    def __init__(self, width: int, categories: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, categories)


class GatedAttention(Pooling):
    """Ilse, Tomczak and Welling 2018, equation 9."""

    def __init__(self, width: int, categories: int) -> None:
        super().__init__(width, categories)
        self.value = nn.Linear(width, ATTENTION_WIDTH)
        self.gate = nn.Linear(width, ATTENTION_WIDTH)
        self.score = nn.Linear(ATTENTION_WIDTH, 1, bias=False)

    def forward(self, instances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden = self.value(instances).tanh() * self.gate(instances).sigmoid()
        attention = self.score(hidden).squeeze(2).softmax(1)
        features = _weighted_mean(instances, attention)
        return self.classifier(features), attention, features


class InstanceMax(Pooling):
    """Each category takes its best tile's logit. Attention marks the strongest tiles."""

    def forward(self, instances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores = self.classifier(instances)
        attention = scores.amax(2).softmax(1)
        return scores.amax(1), attention, _weighted_mean(instances, attention)


class InstanceAverage(Pooling):
    """The mean of the tiles' logits, so attention is even."""

    def forward(self, instances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores = self.classifier(instances)
        attention = torch.zeros_like(scores[:, :, 0]).softmax(1)
        return scores.mean(1), attention, instances.mean(1)


def _weighted_mean(instances: Tensor, attention: Tensor) -> Tensor:
    return (attention.unsqueeze(1) @ instances).squeeze(1)


_POOLINGS = {"attention": GatedAttention, "max": InstanceMax, "average": InstanceAverage}


class MilNetwork(Network):
    backbone: TileBackbone
    pooling: Pooling

    def __init__(self, options: MilOptions) -> None:
        super().__init__()
        self.options = options
        self.backbone = TileBackbone(options)
        self.pooling = _POOLINGS[options.pooling](self.backbone.width, options.categories)
        self.architecture = Architecture(kind=KIND, options=options.model_dump())
        self.geometry = options.geometry
        self.normalisation = IMAGENET


def build(options: Mapping[str, JsonValue]) -> MilNetwork:
    return MilNetwork(MilOptions.model_validate(options))
