import numpy as np
import pytest
from PIL import Image


def bare(path):
    """The pixels without the metadata, which Pillow would write into every file made of them."""
    return Image.fromarray(np.asarray(Image.open(path).convert("RGB").resize((300, 200))))


@pytest.fixture(scope="session")
def cat(samples):
    return bare(samples["chelsea"])


@pytest.fixture(scope="session")
def coffee(samples):
    return bare(samples["coffee"])
