import io

import numpy as np
import pytest
import torch
from PIL import Image

from tilegate import Moderator
from tilegate.decision.categories import Group
from tilegate.networks.siglip import WIDTH, CalibratedHead, ProbePooling, PromptHead

GROUPS = (Group.SAFE, Group.RESTRICTED, Group.SAFE, Group.BORDERLINE, Group.RESTRICTED)
HEADS = [lambda: PromptHead(GROUPS), lambda: CalibratedHead(GROUPS, margin=2.0)]


@pytest.fixture(scope="module")
def moderator(cats_bundle):
    with Moderator(cats_bundle) as moderator:
        yield moderator


def png(picture):
    picture.save(file := io.BytesIO(), "png", compress_level=1)
    return file.getvalue()


def log_odds(logits):
    safe = torch.tensor([group is Group.SAFE for group in GROUPS])
    return logits[:, ~safe].logsumexp(1) - logits[:, safe].logsumexp(1)


@pytest.mark.parametrize("background", ["coffee", "astronaut"])
@pytest.mark.parametrize(("x", "y"), [(0, 0), (350, 20), (30, 230), (200, 140)])
def test_the_strongest_cell_is_on_a_pasted_cat(moderator, samples, background, x, y):
    picture = Image.open(samples[background]).convert("RGB").resize((600, 400))
    picture.paste(Image.open(samples["chelsea"]).resize((245, 163)), (x, y))
    verdict = moderator.classify(png(picture))
    attention = np.array(verdict.attention)
    assert attention.shape == (10, 10)
    assert attention.min() >= 0
    assert attention.sum() == pytest.approx(1, abs=1e-3)
    assert attention.max() > 3 * attention.mean()
    down, across = (np.array(divmod(attention.argmax(), 10)) + 0.5) / 10
    left, top, right, bottom = verdict.place.box
    assert x < 600 * (left + across * (right - left)) < x + 245
    assert y < 400 * (top + down * (bottom - top)) < y + 163


@pytest.mark.parametrize("colour", ["white", "black", "teal"])
def test_a_blank_picture_has_no_peak(moderator, colour):
    attention = np.array(moderator.classify(png(Image.new("RGB", (400, 300), colour))).attention)
    assert attention.max() < 2 * attention.mean()


@pytest.mark.parametrize("make_head", HEADS)
def test_a_heads_risk_gradient_is_that_of_autograd(make_head):
    torch.manual_seed(0)
    head, embedding = make_head(), torch.randn(4, WIDTH, requires_grad=True)
    logits = head(embedding)
    (expected,) = torch.autograd.grad(log_odds(logits).sum(), embedding)
    coefficients, directions = head.risk_gradient(logits)
    torch.testing.assert_close(coefficients @ directions, expected)


@pytest.mark.parametrize("make_head", HEADS)
def test_the_map_peaks_on_the_patch_that_raises_the_risk(make_head):
    torch.manual_seed(0)
    pooling = ProbePooling(make_head(), rows=10)
    torch.nn.init.normal_(pooling.values, std=0.05)
    instances = torch.randn(1, 100, WIDTH, requires_grad=True)
    (gradient,) = torch.autograd.grad(log_odds(pooling(instances)[0]).sum(), instances)
    riskier = 100 * torch.nn.functional.normalize(gradient.sum(1), dim=1)
    with torch.no_grad():
        instances[:, 27] += riskier
        instances[:, 72] -= riskier
        attention = pooling(instances)[1]
    assert (attention.argmax(), attention.argmin()) == (27, 72)
