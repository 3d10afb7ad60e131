import re
from pathlib import Path

import pytest
from PIL import Image

from imaging.oversized import OVERSIZED
from imaging.pictures import encode
from tilegate import imaging
from tilegate_benchmarks.decoding import capped, cost


@pytest.fixture(scope="module")
def outcome_in_2_gb():
    with capped() as process:
        yield lambda data: process.submit(cost, data).result().outcome


@pytest.mark.parametrize(
    ("reason", "name"), [(reason, name) for reason, files in OVERSIZED.items() for name in files]
)
def test_a_file_past_a_limit_is_refused_with_its_reason(outcome_in_2_gb, reason, name):
    assert outcome_in_2_gb(OVERSIZED[reason][name]()) == reason


@pytest.mark.parametrize(
    ("format", "size"), [("JPEG", (8160, 6120)), ("PNG", (8160, 6120)), ("JPEG", (16_320, 12_240))]
)
def test_a_phone_photo_passes(outcome_in_2_gb, format, size):
    assert (
        outcome_in_2_gb(encode(Image.new("L", size, 128), format, compress_level=1)) == "complete"
    )


def test_the_manual_lists_every_reason():
    source = "".join(path.read_text() for path in Path(imaging.__file__).parent.rglob("*.py"))
    reasons = set(re.findall(r'ImageError\([^()]+,\s+"(\w+)"\s*\)', source))
    manual = (Path(__file__).parents[2] / "docs/images.md").read_text()
    assert reasons == set(re.findall(r"^\| `(\w+)` \|", manual.partition("## Reason")[2], re.M))
