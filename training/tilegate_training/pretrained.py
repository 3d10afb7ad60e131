"""ImageNet weights for the backbone, by timm name or from a file."""

from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.layers import SEModule
from torch import Tensor, nn

from tilegate.errors import InputError, SetupError
from tilegate.networks.mil import VGG_DEPTH, MilNetwork

RANDOM = "none"
_FIRST_STAGE = ("conv1.", "bn1.", "layer1.", "features.0.", "features.2.")
_CLASSIFIER = ("fc.", "head.", "pre_logits.")


def default_source(depth: int) -> str:
    return "timm/vgg16.tv_in1k" if depth == VGG_DEPTH else f"timm/resnet{depth}.a1_in1k"


def load_pretrained(network: MilNetwork, source: str) -> None:
    """Fill the whole backbone from `source`, or raise.

    If the source has no squeeze-and-excitation gates, they are initialised to have no effect.
    """
    layers = network.backbone.layers
    weights = {k: v for k, v in _read(source).items() if not k.startswith(_CLASSIFIER)}
    gated = any(".se." in name for name in weights)
    expected = {k: v for k, v in layers.state_dict().items() if gated or ".se." not in k}
    for name in sorted(expected.keys() | weights.keys()):
        fits = name in expected and name in weights and expected[name].shape == weights[name].shape
        if not fits and not name.endswith("num_batches_tracked"):
            depth = network.options.depth
            raise InputError(
                f"{source} does not fit this network of depth {depth} (it differs at {name}); "
                f"{default_source(depth)} does"
            )
    layers.load_state_dict(weights, strict=False)
    if not gated:
        _init_gates_as_identity(layers)


def freeze_first_stage(network: MilNetwork) -> None:
    """Its low-level filters suit any task, and its large feature maps make backward slow."""
    for name, parameter in network.backbone.layers.named_parameters():
        if name.startswith(_FIRST_STAGE):
            parameter.requires_grad_(False)


def _read(source: str) -> dict[str, Tensor]:
    try:
        return load_file(source if source.endswith(".safetensors") else _download(source))
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read the weights {source}: {error}") from error


def _download(source: str) -> Path:
    name = source.removeprefix("timm/")
    try:
        repository = timm.get_pretrained_cfg(name).hf_hub_id
    except (RuntimeError, AttributeError):  # an unknown tag, and an unknown model
        repository = None
    if not repository:
        raise InputError(
            f"timm has no weights named {name!r}; give a name such as {default_source(50)}, "
            f"a .safetensors file, or {RANDOM}"
        )
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's own errors, and those of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"cannot fetch {repository} from the Hugging Face hub: {cause}") from error


@torch.no_grad()
def _init_gates_as_identity(layers: nn.Module) -> None:
    """Start each sigmoid at 0.5, where its gradient is largest, and double the layer before it."""
    previous = layers
    for name, module in layers.named_modules():
        if isinstance(module, SEModule):
            for parameter in module.fc2.parameters():
                parameter.zero_()
            for parameter in previous.parameters():
                parameter.mul_(2)
        elif isinstance(module, nn.Conv2d | nn.BatchNorm2d) and ".se." not in name:
            previous = module
