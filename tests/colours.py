"""A real bundle whose answers can be worked out by hand: the strongest colour wins."""

import torch

from tilegate.bundle.manifest import Architecture, Normalisation
from tilegate.decision.categories import Category
from tilegate.geometry import Geometry
from tilegate.networks import Network
from tilegate_export.precision import Precision
from tilegate_export.writer import export_network

CATEGORIES = (
    Category(name="red", group="restricted"),
    Category(name="green", group="safe", has_person=False),
    Category(name="blue", group="borderline"),
)


class TileColours(torch.nn.Module):
    def forward(self, tiles):
        return tiles.float().mean((2, 3)) / 255


class RedAttention(torch.nn.Module):
    def forward(self, instances):
        attention = (10 * instances[:, :, 0]).softmax(1)
        features = (attention.unsqueeze(2) * instances).sum(1)
        return 10 * features, attention, features


def export_colours(out):
    """The logits of a flat picture are its channels, scaled from 255 to 10."""
    network = Network()
    network.backbone, network.pooling = TileColours(), RedAttention()
    network.architecture = Architecture(kind="colours", options={})
    network.geometry = Geometry(grid=4, side=8)
    network.normalisation = Normalisation(mean=(0, 0, 0), std=(1, 1, 1))
    export_network(
        network,
        out,
        name="colours",
        categories=CATEGORIES,
        licence="Apache-2.0",
        calibrated=False,
        provenance={},
        precision=Precision.FLOAT,
    )
    return out
