import json
import shutil
from pathlib import Path

import pytest

from tilegate.bundle import MANIFEST, Bundle
from tilegate.bundle.writing import new_bundle
from tilegate.decision.policy import Sampling
from tilegate.errors import BundleError, InputError


@pytest.fixture
def copy(mil_bundle, tmp_path):
    return shutil.copytree(mil_bundle, tmp_path / "bundle")


def edit_manifest(folder, **changes):
    fields = json.loads((folder / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps(fields | changes))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "backbone.onnx").write_bytes(b"x"), "backbone.onnx does not match"),
        (lambda f: (f / "attention_pooling.onnx").unlink(), "attention_pooling.onnx: No such"),
        (lambda f: (f / MANIFEST).write_text("{"), "is no manifest"),
        (lambda f: (f / MANIFEST).unlink(), "is not a bundle"),
        (lambda f: edit_manifest(f, format_version=2), "format 2.*upgrade"),
        (lambda f: edit_manifest(f, files={}), "wrong about the file"),
        (lambda f: edit_manifest(f, width="wide"), "width"),
    ],
)
def test_a_damaged_bundle_is_refused_with_the_cause(copy, damage, cause):
    damage(copy)
    with pytest.raises(BundleError, match=cause):
        Bundle.open(copy)


def test_a_manifest_of_format_1_opens_whole(tmp_path):
    stored = Path(__file__).with_name("manifest-format-1.json")
    shutil.copyfile(stored, tmp_path / MANIFEST)
    read = Bundle.open(tmp_path, verify=False).manifest.model_dump(mode="json", exclude_unset=True)
    assert read == json.loads(stored.read_text())


def test_a_bundle_of_format_1_gets_further_rounds_unless_a_policy_says_otherwise(tmp_path):
    shutil.copyfile(Path(__file__).with_name("manifest-format-1.json"), tmp_path / MANIFEST)
    (policy := tmp_path / "policy.toml").write_text("max_views = 16")
    bundle = Bundle.open(tmp_path, verify=False)
    assert (bundle.policy().max_views, bundle.policy(policy).max_views) == (256, 16)


def test_the_identity_changes_with_the_sampling_and_the_files(copy):
    bundle = Bundle.open(copy)
    edit_manifest(copy, files=bundle.manifest.files | {"backbone.onnx": "0"})
    identities = {
        bundle.identity(Sampling()),
        bundle.identity(Sampling(max_views=4)),
        Bundle.open(copy, verify=False).identity(Sampling()),
    }
    assert len(identities) == 3


def test_a_failed_export_leaves_the_old_bundle(copy):
    with pytest.raises(RuntimeError), new_bundle(copy) as folder:
        (folder / MANIFEST).write_text("half")
        raise RuntimeError
    assert Bundle.open(copy).manifest.name == "mil18"
    assert list(copy.parent.iterdir()) == [copy]


def test_an_export_never_replaces_a_users_own_files(copy):
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"), new_bundle(copy):
        pass
    assert (copy / "notes.txt").read_text() == "mine"
