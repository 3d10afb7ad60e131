from typing import get_args

import pytest
import timm
import torch
from safetensors.torch import save_file
from torchvision.models import vgg

from tilegate.errors import InputError
from tilegate.networks.mil import Depth, MilNetwork, MilOptions
from tilegate_training.pretrained import default_source, load_pretrained


def saved(name, folder):
    """A network of another library with arbitrary weights, and the file that holds them."""
    torch.manual_seed(0)
    if name == "vgg16":
        source = torch.nn.Sequential()
        source.features = vgg.make_layers(vgg.cfgs["D"])
    else:
        source = timm.create_model(name, zero_init_last=False)
    for key, parameter in source.named_parameters():
        if key.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    save_file(source.state_dict(), folder / "weights.safetensors")
    return source.eval(), str(folder / "weights.safetensors")


@pytest.mark.parametrize(
    ("name", "depth", "se"),
    [
        ("resnet18", 18, True),
        ("resnet18", 18, False),
        ("resnet50", 50, True),
        ("seresnet18", 18, True),
        ("vgg16", 16, True),
    ],
)
@torch.no_grad()
def test_the_backbone_starts_as_the_function_of_its_source(tmp_path, name, depth, se):
    source, file = saved(name, tmp_path)
    network = MilNetwork(MilOptions(depth=depth, se=se)).eval()
    load_pretrained(network, file)
    pixels = torch.randn(2, 3, 56, 56)
    expected = source(pixels) if name == "vgg16" else source.forward_features(pixels)
    torch.testing.assert_close(network.backbone.layers(pixels), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "se"), [("resnet34", True), ("seresnet18", False)])
def test_weights_of_another_network_are_refused(tmp_path, name, se):
    with pytest.raises(InputError, match="does not fit"):
        load_pretrained(MilNetwork(MilOptions(depth=18, se=se)), saved(name, tmp_path)[1])


@pytest.mark.parametrize("source", ["resnet18.nonsense", "timm/nonsense", "", "no.safetensors"])
def test_a_source_that_does_not_exist_is_an_error(source):
    with pytest.raises(InputError, match="weights"):
        load_pretrained(MilNetwork(MilOptions(depth=18)), source)


@pytest.mark.parametrize("depth", get_args(Depth))
def test_timm_publishes_the_default_weights_of_each_depth(depth):
    assert default_source(depth).removeprefix("timm/") in timm.list_pretrained()
