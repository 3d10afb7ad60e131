"""SigLIP 2's vision tower (Tschannen et al. 2025), split into the ensemble's two engines.

The picture is one tile, its patch tokens are the instances, and the tower's own attention
pooling feeds a category head made from text prompts.
"""

from collections.abc import Mapping
from functools import partial
from math import expm1, log

import torch
from timm.layers import GELUTanh, Mlp
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from tilegate.bundle.manifest import Architecture, Normalisation
from tilegate.decision.categories import Group
from tilegate.files.settings import Settings
from tilegate.geometry import Geometry
from tilegate.networks.base import Network, Normalise

PATCH, WIDTH, DEPTH, HEADS = 16, 768, 12, 12
NORMALISATION = Normalisation(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))
_layer_norm = partial(nn.LayerNorm, eps=1e-6)


class SiglipOptions(Settings):
    side: int
    groups: tuple[Group, ...]
    """The group of each category."""
    restricted_margin: float | None = None
    """Set for a calibrated head: see `CalibratedHead`."""


class PatchEncoder(nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()
        self.normalise = Normalise(NORMALISATION)
        self.patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        self.positions = nn.Parameter(torch.zeros((side // PATCH) ** 2, WIDTH))
        block = partial(Block, qkv_bias=True, act_layer=GELUTanh, norm_layer=_layer_norm)
        self.blocks = nn.Sequential(*(block(WIDTH, HEADS) for _ in range(DEPTH)))
        self.norm = _layer_norm(WIDTH)

    def forward(self, tiles: Tensor) -> Tensor:
        tokens = self.patches(self.normalise(tiles)).flatten(2).transpose(1, 2)
        instances: Tensor = self.norm(self.blocks(tokens + self.positions))
        return instances


class PromptHead(nn.Module):
    """Zero-shot logits: the L2-normalised image embedding times each category's text embedding."""

    def __init__(self, categories: int) -> None:
        super().__init__()
        self.prompts = nn.Linear(WIDTH, categories, bias=False)

    def forward(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.prompts(embedding)
        return logits


class CalibratedHead(PromptHead):
    """A fitted score sets each group's probability. Prompts only divide it among the categories.

    P(restricted or borderline) is sigmoid(score), and P(restricted) is sigmoid(score - margin).
    """

    membership: Tensor

    def __init__(self, groups: tuple[Group, ...], margin: float) -> None:
        super().__init__(len(groups))
        self.risk = nn.Linear(WIDTH, 1)
        self.margin = margin
        order = (Group.SAFE, Group.RESTRICTED, Group.BORDERLINE)
        membership = torch.tensor([[float(own is group) for own in groups] for group in order])
        self.register_buffer("membership", membership, persistent=False)

    def forward(self, embedding: Tensor) -> Tensor:
        score = self.risk(embedding)
        safe = -functional.softplus(score)
        restricted = -functional.softplus(self.margin - score)
        # The logarithm of sigmoid(score) - sigmoid(score - margin), without the cancellation.
        borderline = safe + restricted + log(expm1(self.margin))
        group_logits = torch.cat([safe, restricted, borderline], dim=1)
        prompts = self.prompts(embedding)
        mask = (self.membership - 1) * 1e3
        totals = (prompts.unsqueeze(1) + mask).logsumexp(dim=2)
        logits: Tensor = prompts + (group_logits - totals) @ self.membership
        return logits


class ProbePooling(nn.Module):
    """SigLIP's attention pooling, without the key and value projections of every token.

    The query is a constant, so the key projection folds into `score`. Each head's weights sum to
    one, so the value projection can follow the pooling. With timm's `AttentionPoolLatent`, which
    also returns no attention weights, an image takes 23.7 ms instead of 22.1 on an AMD EPYC Zen 5.
    """

    def __init__(self, head: PromptHead) -> None:
        super().__init__()
        self.score = nn.Linear(WIDTH, HEADS, bias=False)
        self.values = nn.Parameter(torch.zeros(HEADS, WIDTH, WIDTH // HEADS))
        self.out = nn.Linear(WIDTH, WIDTH)
        self.norm = _layer_norm(WIDTH)
        self.mlp = Mlp(WIDTH, 4 * WIDTH, act_layer=GELUTanh)
        self.head = head

    def forward(self, instances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights = self.score(instances).transpose(1, 2).softmax(dim=2)
        by_head = (weights @ instances).transpose(0, 1) @ self.values
        pooled = self.out(by_head.transpose(0, 1).flatten(1))
        features = pooled + self.mlp(self.norm(pooled))
        return self.head(functional.normalize(features, dim=1)), weights.mean(dim=1), features


class SiglipNetwork(Network):
    def __init__(self, options: SiglipOptions) -> None:
        super().__init__()
        self.architecture = Architecture(kind="siglip", options=options.model_dump(mode="json"))
        self.geometry = Geometry(grid=1, side=options.side)
        self.normalisation = NORMALISATION
        self.backbone = PatchEncoder(options.side)
        self.pooling = ProbePooling(
            PromptHead(len(options.groups))
            if options.restricted_margin is None
            else CalibratedHead(options.groups, options.restricted_margin)
        )


def build(options: Mapping[str, object]) -> SiglipNetwork:
    return SiglipNetwork(SiglipOptions.model_validate(options))
