import json

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from tilegate import Moderator
from tilegate.bundle import Bundle
from tilegate.decision.categories import Category
from tilegate.errors import InputError
from tilegate.networks import load_network
from tilegate_cli.main import run
from tilegate_export.hub.labels import assign_labels

CATS = slice(281, 286)  # of ImageNet's labels
MAPPING = """
[cat]
group = "restricted"
labels = ["Tabby", "tiger cat", 283, "Siamese cat", "Egyptian cat"]
[other]
group = "safe"
labels = ["*"]
"""


def timm_scores(name, pictures):
    model = timm.create_model(name, pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model(torch.stack([prepare(picture) for picture in pictures])).softmax(1)


def transformers_scores(name, pictures):
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(pictures, return_tensors="pt")
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return model(**inputs).logits.softmax(1)


def export(source, out, *options):
    return run(["export", str(source), "--out", str(out), *map(str, options)])


@pytest.fixture
def pictures(samples):
    return [Image.open(samples[name]).convert("RGB") for name in ("chelsea", "coffee")]


@pytest.mark.parametrize(
    ("name", "library_scores", "engine"),
    [
        ("timm/resnet18.a1_in1k", lambda name, p: timm_scores(f"hf-hub:{name}", p), "OpenVINO"),
        ("google/vit-base-patch16-224", transformers_scores, "ONNX Runtime INT8"),
    ],
)
def test_a_hub_model_agrees_with_its_own_library(
    name, library_scores, engine, pictures, samples, tmp_path
):
    (mapping := tmp_path / "cats.toml").write_text(MAPPING)
    assert export(f"hub:{name}", tmp_path / "bundle", "--categories", mapping) == 0
    with Moderator(tmp_path / "bundle") as moderator, torch.no_grad():
        assert engine in moderator.engines[0].description
        cat, coffee = (moderator.classify(samples[name]) for name in ("chelsea", "coffee"))
        expected = library_scores(name, pictures)[:, CATS].sum(1)
    np.testing.assert_allclose([cat.risk, coffee.risk], expected, atol=0.02)
    assert (cat.action, coffee.action) == ("block", "allow")


@pytest.fixture
def like_falconsai(tmp_path):
    """A tiny ViT in the layout, and with the labels, of Falconsai/nsfw_image_detection."""
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 32, "image_size": 64}
    config = transformers.ViTConfig(**sizes, id2label={0: "normal", 1: "nsfw"})
    torch.manual_seed(0)
    model = transformers.ViTForImageClassification(config)
    torch.nn.init.normal_(model.classifier.weight, std=0.3)
    model.save_pretrained(tmp_path / "model")
    processor = transformers.ViTImageProcessor(size={"height": 64, "width": 64})
    processor.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_a_local_transformers_folder_with_known_labels_needs_no_mapping(
    like_falconsai, pictures, samples, tmp_path
):
    assert export(like_falconsai, tmp_path / "bundle", "--precision=float") == 0
    with Moderator(tmp_path / "bundle") as moderator, torch.no_grad():
        tensors = moderator.tensors(samples["chelsea"])
        expected = transformers_scores(like_falconsai, pictures)[0, 1].item()
        assert moderator.classify(samples["chelsea"]).risk == pytest.approx(expected, abs=0.01)
        rebuilt = load_network(moderator.bundle)(torch.tensor(tensors["tiles"]))[0]
    np.testing.assert_allclose(rebuilt, tensors["logits"], atol=1e-3)


def test_a_local_timm_folder_with_known_labels_needs_no_mapping(tmp_path):
    """In the layout, and with the labels, of Marqo/nsfw-image-detection-384."""
    model = timm.create_model("vit_tiny_patch16_384", num_classes=2, depth=1)
    timm.models.save_for_hf(
        model,
        tmp_path / "model",
        model_config={"label_names": ["NSFW", "SFW"]},
        model_args={"depth": 1},
        safe_serialization=True,
    )
    assert export(f"hub:{tmp_path / 'model'}", tmp_path / "bundle") == 0
    manifest = Bundle.open(tmp_path / "bundle").manifest
    groups = [(category.name, category.group) for category in manifest.categories]
    assert (groups, manifest.geometry.side) == ([("NSFW", "restricted"), ("SFW", "safe")], 384)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "no safetensors"),
        (lambda f: edit(f / "config.json", auto_map={"AutoModel": "own.Model"}), "code of its own"),
        (lambda f: edit(f / "config.json", id2label={0: "day", 1: "night"}), "--categories"),
        (lambda f: edit(f / "preprocessor_config.json", do_rescale=False), "cannot reproduce"),
    ],
)
def test_a_model_that_cannot_be_imported_safely_is_refused(
    like_falconsai, change, cause, tmp_path, capsys
):
    change(like_falconsai)
    assert export(like_falconsai, tmp_path / "bundle") == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (["crane"], ["*"], "ambiguous"),
        (["dog"], ["*"], "is not the model's"),
        (["cat"], [0], "in two categories"),
        (["cat"], [1], "in no category"),
        ([0, 1, 2], ["*"], "no label is left"),
    ],
)
def test_a_wrong_mapping_names_the_label(first, second, cause):
    categories = [Category(name="c", group="safe", labels=labels) for labels in (first, second)]
    with pytest.raises(InputError, match=cause):
        assign_labels(["cat", "crane", "crane"], categories)
