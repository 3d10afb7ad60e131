import pytest
from PIL import Image

from gateway.traffic import BackgroundGateway, IcapClient, Origin, encoded, program

BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="session")
def cat(samples):
    return encoded(Image.open(samples["chelsea"]), quality=90)


@pytest.fixture(scope="session")
def coffee(samples):
    return encoded(Image.open(samples["coffee"]), quality=90)


@pytest.fixture(scope="module")
def gateway(cats_server):
    """Not for the whole session, because it would go on probing the server."""
    with BackgroundGateway(cats_server) as gateway:
        yield gateway
        assert "failed" not in gateway.messages() and "Traceback" not in gateway.messages()


@pytest.fixture
def icap(gateway):
    with IcapClient(gateway.icap_port) as client:
        yield client


@pytest.fixture(scope="module")
def origin():
    with Origin() as origin:
        yield origin
        origin.shutdown()


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
