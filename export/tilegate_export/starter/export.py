"""The starter's bundle, from the hub's SigLIP 2 and the heads in this package."""

from pathlib import Path

import numpy as np
import torch

from tilegate.bundle import Bundle
from tilegate.decision.categories import load_categories
from tilegate.decision.policy import Policy
from tilegate.networks.siglip import SiglipNetwork, SiglipOptions
from tilegate_export import siglip_weights
from tilegate_export.precision import Precision
from tilegate_export.prompts import SIDE
from tilegate_export.starter import HEAD, INTENT, PROMPTS
from tilegate_export.writer import export_network

POLICY = Policy(review_intent=0.7)  # the starter's intent scores seldom exceed 0.8


def starter_network() -> SiglipNetwork:
    with np.load(HEAD) as file:
        head = {name: torch.from_numpy(array) for name, array in file.items()}
    groups = tuple(category.group for category in load_categories(PROMPTS))
    options = SiglipOptions(side=SIDE, groups=groups, restricted_margin=head.pop("margin").item())
    return siglip_weights.pretrained_network(options, head)


def export_starter(out: Path, precision: Precision = Precision.AUTO) -> Bundle:
    return export_network(
        starter_network(),
        out,
        name="starter",
        categories=load_categories(PROMPTS),
        licence=siglip_weights.LICENCE,
        calibrated=True,
        provenance={
            **siglip_weights.PROVENANCE,
            "heads": "Fitted on harmless photos, and on labels by Ganguly, Mofrad and Kovashka",
        },
        policy=POLICY,
        intent=INTENT,
        precision=precision,
    )
