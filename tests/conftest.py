import os
from pathlib import Path

import pytest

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
def starter():
    return starter_bundle()


@pytest.fixture(scope="session")
def cats_bundle():
    return cached_prompts(Path(__file__).parents[1] / "examples/no_cats.toml")


@pytest.fixture(scope="session")
def cats_server(cats_bundle):
    with BackgroundServer(cats_bundle) as server:
        yield server.address
