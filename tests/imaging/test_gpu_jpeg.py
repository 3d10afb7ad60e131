"""The GPU's path for JPEG, with each real library. Without a GPU, they decode on the CPU."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from imaging.oversized import OVERSIZED
from imaging.pictures import encode, stored_as, strip, swapped_profile, tagged
from tilegate import Moderator
from tilegate.decision.scores import softmax
from tilegate.errors import ModelError
from tilegate.geometry import Geometry
from tilegate.imaging import read_views
from tilegate.imaging.gpu_jpeg import GpuDecoder
from tilegate.imaging.gpu_libraries import NvImageCodec, Torchvision
from tilegate.runtimes.driver import find_gpu
from tilegate.stages import Preprocess

GEOMETRIES = [Geometry(), Geometry(grid=1, side=160, resample="bicubic")]


@pytest.fixture(scope="module", params=[Torchvision, NvImageCodec])
def library(request):
    try:
        return request.param(on_gpu=bool(find_gpu()))
    except ImportError as error:
        pytest.skip(str(error))


def wider_profile():
    """sRGB with a stronger red: a visible change, but not one that earns a second view."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    (red,) = struct.unpack_from(">I", profile, profile.index(b"rXYZ") + 4)
    struct.pack_into(">i", profile, red + 8, round(0.5 * 2**16))
    return bytes(profile)


@pytest.fixture(scope="module")
def ordinary(cat, coffee):
    return [
        encode(cat, "JPEG"),
        encode(cat, "JPEG", icc_profile=wider_profile()),
        encode(coffee.resize((2400, 1601)), "JPEG", progressive=True),
        encode(coffee.convert("L").resize((90, 70)), "JPEG"),
        *(encode(stored_as(cat, n), "JPEG", exif=tagged(n)) for n in range(2, 9)),
    ]


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=["bilinear", "bicubic"])
def test_ordinary_photos_get_the_views_of_the_cpu(library, ordinary, geometry):
    decoded = GpuDecoder(library, geometry, False).read_views(ordinary)
    for data, ours in zip(ordinary, decoded, strict=True):
        theirs = read_views(data, geometry, 16)
        assert (ours.names, ours.places, ours.coverage) == (
            theirs.names,
            theirs.places,
            theirs.coverage,
        )
        assert np.abs(ours.pictures.astype(int) - theirs.pictures).mean() < 1.5


def test_everything_else_is_left_to_the_cpu_and_fails_no_neighbour(library, cat, coffee):
    photo = encode(cat, "JPEG")
    tables = photo.index(b"\xff\xc4")
    others = {
        "PNG": encode(cat),
        "no image": b"",
        "cut short": photo[:3000],
        "refused by the decoder": photo[: tables + 5] + b"\xff" * 16 + photo[tables + 21 :],
        "past the limits": OVERSIZED["too_many_pixels"]["JPEG"](),
        "CMYK": encode(cat.convert("CMYK"), "JPEG"),
        "RGB": encode(cat, "JPEG", keep_rgb=True),
        "a strip": encode(cat.resize((1000, 100)), "JPEG"),
        "too small": encode(cat.resize((8, 8)), "JPEG"),
        "panels": encode(strip([cat, coffee], across=False), "JPEG"),
        "two renderings": encode(cat, "JPEG", icc_profile=swapped_profile()),
        "close windows": encode(cat.resize((900, 600)), "JPEG"),
    }
    *rest, last = GpuDecoder(library, Geometry(), True).read_views([*others.values(), photo])
    assert dict(zip(others, rest, strict=True)) == dict.fromkeys(others)
    assert last.names == ("whole",)


def test_both_paths_give_the_same_scores(library, cats_bundle, samples):
    names = ["chelsea", "coffee"]
    files = [encode(Image.open(samples[name]).convert("RGB"), "JPEG") for name in names]
    with Moderator(cats_bundle) as moderator:
        stage = Preprocess(moderator.bundle.manifest.geometry, moderator.policy.sampling)
        backbone, pooling = moderator.engines
        on_gpu = GpuDecoder(library, stage.geometry, False).read_views(files)
        ours, theirs = (
            softmax(
                pooling(
                    backbone(
                        {"tiles": stage.geometry.split(np.concatenate([v.pictures for v in views]))}
                    )
                )["logits"]
            )
            for views in (on_gpu, list(map(stage.decode, files)))
        )
    np.testing.assert_allclose(ours, theirs, atol=0.1)
    assert (ours[:, 0] > 0.7).tolist() == [name == "chelsea" for name in names]


def test_a_decoder_that_differs_from_the_cpu_is_not_used():
    class BlueFirst(Torchvision):
        def decode(self, streams):
            return [picture.flip(0) for picture in super().decode(streams)]

    with pytest.raises(ModelError, match="levels off the CPU's"):
        GpuDecoder(BlueFirst(on_gpu=False), Geometry(), False)
