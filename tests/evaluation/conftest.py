"""A real bundle whose answers can be worked out by hand: the strongest colour wins."""

import shutil

import pytest
import torch
from PIL import Image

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


@pytest.fixture(scope="session")
def colour_bundle(tmp_path_factory):
    """The logits of a flat picture are its channels, scaled from 255 to 10."""
    network = Network()
    network.backbone, network.pooling = TileColours(), RedAttention()
    network.architecture = Architecture(kind="colours", options={})
    network.geometry = Geometry(grid=4, side=8)
    network.normalisation = Normalisation(mean=(0, 0, 0), std=(1, 1, 1))
    out = tmp_path_factory.mktemp("colours") / "bundle"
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


@pytest.fixture
def paint(tmp_path):
    def paint(name, colour):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (48, 32), tuple(colour)).save(path, "PNG")
        return path

    return paint


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a page, which must then fetch nothing and raise no error."""
    page, trouble = browser.new_page(offline=True), []
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))

    def visit(path):
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert trouble == []
