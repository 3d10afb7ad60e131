"""SigLIP 2's vision tower (Tschannen et al. 2025), split into the ensemble's two engines.

The picture is one tile, its patch tokens are the instances, and the tower's own attention
pooling feeds a category head made from text prompts. The `attention` output is a map of what
raised the risk, because the pooling's own weights peak on one edge patch in most pictures.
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
_MASKED = -1e3
"""Added to a logit, this takes it out of a softmax."""
_MAP_TEMPERATURE = 5.0
"""A patch that adds this much more to the log-odds of risk gets e times the weight in the map."""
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

    is_safe: Tensor

    def __init__(self, groups: tuple[Group, ...]) -> None:
        super().__init__()
        self.prompts = nn.Linear(WIDTH, len(groups), bias=False)
        is_safe = torch.tensor([float(group is Group.SAFE) for group in groups])
        self.register_buffer("is_safe", is_safe, persistent=False)

    def forward(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.prompts(embedding)
        return logits

    def risk_gradient(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of the risk's log-odds with respect to the embedding, as two factors.

        They are `(views, terms)` coefficients and constant `(terms, width)` directions.
        """
        among_unsafe = (logits + _MASKED * self.is_safe).softmax(dim=1)
        among_safe = (logits + _MASKED * (1 - self.is_safe)).softmax(dim=1)
        return among_unsafe - among_safe, self.prompts.weight


class CalibratedHead(PromptHead):
    """A fitted score sets each group's probability. Prompts only divide it among the categories.

    P(restricted or borderline) is sigmoid(score), and P(restricted) is sigmoid(score - margin).
    """

    membership: Tensor

    def __init__(self, groups: tuple[Group, ...], margin: float) -> None:
        super().__init__(groups)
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
        mask = _MASKED * (1 - self.membership)
        totals = (prompts.unsqueeze(1) + mask).logsumexp(dim=2)
        logits: Tensor = prompts + (group_logits - totals) @ self.membership
        return logits

    def risk_gradient(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        return torch.ones_like(logits[:, :1]), self.risk.weight


class ProbePooling(nn.Module):
    """SigLIP's attention pooling, without the key and value projections of every token.

    The query is a constant, so the key projection folds into `score`. Each head's weights sum to
    one, so the value projection can follow the pooling. With timm's `AttentionPoolLatent`, which
    also returns no attention weights, an image takes 23.7 ms instead of 22.1 on an AMD EPYC Zen 5.
    """

    def __init__(self, head: PromptHead, rows: int) -> None:
        """The instances are `rows` rows of as many patches."""
        super().__init__()
        self.rows = rows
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
        logits = self.head(functional.normalize(features, dim=1))
        return logits, _as_map(self._patch_risks(instances, logits, features), self.rows), features

    def _patch_risks(self, instances: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        """`(views, instances)`: what each patch would add to the risk's log-odds if pooled alone.

        This is a class activation map: linear, and without the MLP's branch.
        Back-propagating through the MLP, or pooling each 2x2 window, locates objects no better.
        """
        coefficients, directions = self.head.risk_gradient(logits)
        # These two lines use only weights, so export folds them into one constant.
        values = self.values.transpose(1, 2).flatten(0, 1)
        token_directions = directions @ self.out.weight @ values
        gradient = coefficients @ token_directions / features.norm(dim=1, keepdim=True)
        risks: Tensor = (instances @ gradient.unsqueeze(2)).squeeze(2)
        return risks


def _as_map(risks: Tensor, rows: int) -> Tensor:
    """`(views, rows * rows)` log-odds to weights that sum to one, smoothed over 3x3 patches."""
    grid = (risks - risks.mean(dim=1, keepdim=True)).view(-1, 1, rows, rows)
    # Two 2x2 means make a binomial filter, which takes what lies outside the picture as average.
    smooth = functional.avg_pool2d(functional.avg_pool2d(grid, 2, 1, padding=1), 2, 1)
    return (smooth.flatten(1) / _MAP_TEMPERATURE).softmax(dim=1)


class SiglipNetwork(Network):
    def __init__(self, options: SiglipOptions) -> None:
        super().__init__()
        self.architecture = Architecture(kind="siglip", options=options.model_dump(mode="json"))
        self.geometry = Geometry(grid=1, side=options.side)
        self.normalisation = NORMALISATION
        self.backbone = PatchEncoder(options.side)
        head = (
            PromptHead(options.groups)
            if options.restricted_margin is None
            else CalibratedHead(options.groups, options.restricted_margin)
        )
        self.pooling = ProbePooling(head, options.side // PATCH)


def build(options: Mapping[str, object]) -> SiglipNetwork:
    return SiglipNetwork(SiglipOptions.model_validate(options))
