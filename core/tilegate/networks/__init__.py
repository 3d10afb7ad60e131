"""The PyTorch networks. Only training, export and the `cuda` target import these."""

from importlib import import_module

from safetensors.torch import load_model

from tilegate.bundle import WEIGHTS, Bundle
from tilegate.bundle.manifest import Architecture
from tilegate.networks.base import Network

__all__ = ["Network", "build_network", "load_network"]


def build_network(architecture: Architecture) -> Network:
    """An untrained network. The module that `kind` names has a `build(options)`."""
    network: Network = import_module(f"{__name__}.{architecture.kind}").build(architecture.options)
    return network


def load_network(bundle: Bundle) -> Network:
    network = build_network(bundle.manifest.architecture)
    load_model(network, bundle.folder / WEIGHTS)
    return network.eval()
