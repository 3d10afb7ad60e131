"""SigLIP 2's published weights, renamed for `tilegate.networks.siglip`, and its text tower."""

from collections.abc import Mapping, Sequence
from math import isqrt
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from tilegate.decision.categories import Category
from tilegate.networks.siglip import DEPTH, HEADS, PATCH, WIDTH, SiglipNetwork, SiglipOptions
from tilegate.system.progress import phase
from tilegate_export.download import download

MODEL = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
"""The starter's heads were fitted to the embeddings of this commit's weights."""
PROVENANCE = {"backbone": MODEL, "backbone_revision": REVISION}
LICENCE = "Apache-2.0"
_RENAMED = {
    "backbone.patches": "embeddings.patch_embedding",
    "backbone.norm": "post_layernorm",
    "pooling.norm": "head.layernorm",
    "pooling.mlp.fc1": "head.mlp.fc1",
    "pooling.mlp.fc2": "head.mlp.fc2",
    **{
        f"backbone.blocks.{layer}.{ours}": f"encoder.layers.{layer}.{theirs}"
        for layer in range(DEPTH)
        for ours, theirs in {
            "norm1": "layer_norm1",
            "attn.proj": "self_attn.out_proj",
            "norm2": "layer_norm2",
            "mlp.fc1": "mlp.fc1",
            "mlp.fc2": "mlp.fc2",
        }.items()
    },
}


def pretrained_network(options: SiglipOptions, head: Mapping[str, Tensor]) -> SiglipNetwork:
    """The published vision tower, with a category head whose state dict is `head`."""
    published = _read(download(MODEL, REVISION), "vision_model.")
    state = {f"pooling.head.{name}": value for name, value in head.items()}
    for part in ("weight", "bias"):
        state |= {f"{a}.{part}": published[f"{b}.{part}"] for a, b in _RENAMED.items()}
        for layer in range(DEPTH):
            qkv = [published[f"encoder.layers.{layer}.self_attn.{x}_proj.{part}"] for x in "qkv"]
            state[f"backbone.blocks.{layer}.attn.qkv.{part}"] = torch.cat(qkv)
    positions = published["embeddings.position_embedding.weight"]
    state["backbone.positions"] = _resized(positions, options.side // PATCH)
    network = SiglipNetwork(options)
    network.load_state_dict(state | _folded_pooling(published))
    return network.eval()


def prompt_vectors(prompts: Sequence[Sequence[str]]) -> Tensor:
    """`(len(prompts), width)`: each list's mean embedding, normalised, times the logit scale."""
    folder = download(MODEL, REVISION)
    with phase("Reading the prompts"), torch.no_grad():
        from transformers import AutoTokenizer, SiglipTextModel
        from transformers.utils import logging

        logging.set_verbosity_error()  # it would list every weight of the vision tower as unused
        logging.disable_progress_bar()
        tokenizer = AutoTokenizer.from_pretrained(folder)
        tower = SiglipTextModel.from_pretrained(folder)
        means = []
        for texts in prompts:
            # The tower was trained on lower-case text, padded to 64 tokens.
            tokens = tokenizer(
                [text.lower() for text in texts],
                padding="max_length",
                max_length=64,
                truncation=True,
                return_tensors="pt",
            )
            vectors = tower(input_ids=tokens["input_ids"]).pooler_output
            means.append(functional.normalize(vectors, dim=1).mean(dim=0))
    scale = _read(folder, "logit_")["scale"].exp()
    return functional.normalize(torch.stack(means), dim=1) * scale


def category_vectors(categories: Sequence[Category]) -> Tensor:
    return prompt_vectors([category.prompts for category in categories])


def _read(folder: Path, prefix: str) -> dict[str, Tensor]:
    with safe_open(folder / "model.safetensors", "pt") as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names}


def _resized(positions: Tensor, patches: int) -> Tensor:
    """`(n * n, width)` position embeddings interpolated to `(patches * patches, width)`."""
    square = positions.T.reshape(1, WIDTH, isqrt(len(positions)), -1)
    return functional.interpolate(square, (patches, patches), mode="bicubic").view(WIDTH, -1).T


def _folded_pooling(published: Mapping[str, Tensor]) -> dict[str, Tensor]:
    query, key, value = published["head.attention.in_proj_weight"].view(3, HEADS, -1, WIDTH)
    query_bias, _, value_bias = published["head.attention.in_proj_bias"].view(3, HEADS, -1)
    probe = (query @ published["head.probe"].view(WIDTH) + query_bias) * (WIDTH // HEADS) ** -0.5
    out = published["head.attention.out_proj.weight"]
    # The key's bias adds the same to every token's score, so the softmax ignores it.
    return {
        "pooling.score.weight": torch.einsum("hd,hdw->hw", probe, key),
        "pooling.values": value.transpose(1, 2),
        "pooling.out.weight": out,
        "pooling.out.bias": published["head.attention.out_proj.bias"] + out @ value_bias.flatten(),
    }
