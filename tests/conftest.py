import os
from pathlib import Path

import pytest
from PIL import Image

from harness import BackgroundServer, export_mil
from tilegate_export import starter_bundle
from tilegate_export.cache import cached_prompts
from tilegate_export.samples import sample_photos


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("TILEGATE_TEST_DATA")
    if not folder:
        pytest.skip("TILEGATE_TEST_DATA names no folder of test data")
    return Path(folder)


@pytest.fixture(scope="session")
def samples():
    return sample_photos()


@pytest.fixture(scope="session")
def mil_bundle(tmp_path_factory):
    out = tmp_path_factory.mktemp("mil") / "bundle"
    export_mil(out)
    return out


@pytest.fixture(scope="session")
def mil_server(mil_bundle):
    with BackgroundServer(mil_bundle) as server:
        yield server.address


@pytest.fixture(scope="session")
def colour_bundle(tmp_path_factory):
    from colours import export_colours

    return export_colours(tmp_path_factory.mktemp("colours") / "bundle")


@pytest.fixture
def paint(tmp_path):
    def paint(name, colour):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (48, 32), tuple(colour)).save(path, "PNG")
        return path

    return paint


@pytest.fixture(scope="session")
def starter():
    return starter_bundle()


@pytest.fixture(scope="session")
def cats_bundle():
    return cached_prompts(Path(__file__).parents[1] / "examples/no_cats.toml")


@pytest.fixture(scope="session")
def cats_server(cats_bundle, tmp_path_factory):
    (policy := tmp_path_factory.mktemp("cats") / "policy.toml").write_text("[profiles.strict]")
    with BackgroundServer(cats_bundle, "--policy", policy) as server:
        yield server.address
