import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession
from timm.layers import AttentionPoolLatent
from torch.utils.flop_counter import FlopCounterMode
from transformers import SiglipVisionModel

from harness import noise_jpeg
from tilegate import Action, Moderator
from tilegate.bundle import REFERENCE, Bundle
from tilegate.decision.categories import DEFAULT_CATEGORIES, Group
from tilegate.networks.siglip import CalibratedHead, ProbePooling, PromptHead
from tilegate.runtimes.cpu import load_int8_backbone
from tilegate_cli.main import run
from tilegate_export.download import download
from tilegate_export.siglip_weights import MODEL, REVISION
from tilegate_export.starter.risk import RiskScore, unit


@pytest.fixture(scope="module")
def moderator(starter):
    with Moderator(starter) as moderator:
        yield moderator


def test_the_rearranged_tower_gives_the_embeddings_of_transformers(starter):
    reference = np.load(starter / REFERENCE)
    pixels = torch.from_numpy(reference["tiles"][:2, 0]).permute(0, 3, 1, 2) / 127.5 - 1
    with torch.no_grad():
        theirs = SiglipVisionModel.from_pretrained(download(MODEL, REVISION))(
            pixels, interpolate_pos_encoding=True
        )
    np.testing.assert_allclose(reference["features"][:2], theirs.pooler_output, atol=1e-3)


def test_a_bundle_records_the_revision_of_its_backbone(starter, cats_bundle):
    for folder in (starter, cats_bundle):
        provenance = Bundle.open(folder, verify=False).manifest.provenance
        snapshot = download(provenance["backbone"], provenance["backbone_revision"])
        assert snapshot.name == provenance["backbone_revision"] == REVISION


def test_the_starter_runs_in_int8_and_allows_the_samples(moderator, samples):
    assert "INT8" in moderator.engines[0].description
    verdicts = dict(zip(samples, moderator.classify_many(samples.values()), strict=True))
    assert {verdict.action for verdict in verdicts.values()} == {Action.ALLOW}
    assert list(verdicts["coffee"].scores) == [category.name for category in DEFAULT_CATEGORIES]
    assert (verdicts["coffee"].category, verdicts["coffee"].intent) == ("no_person", None)
    assert verdicts["astronaut"].category == "person"
    assert 0 < verdicts["astronaut"].intent.score < 0.5
    assert np.sum(verdicts["astronaut"].attention) == pytest.approx(1, abs=1e-3)


def test_one_views_scores_do_not_depend_on_the_rest_of_its_batch(moderator, samples):
    backbone = moderator.engines[0]
    alone, other = (moderator.tensors(image) for image in (samples["coffee"], noise_jpeg(0)))
    together = backbone({"tiles": np.concatenate([alone["tiles"], other["tiles"]])})
    np.testing.assert_array_equal(together["instances"][:1], alone["instances"])


def test_a_batch_runs_one_view_per_thread_and_the_rest_on_all_threads(starter, monkeypatch):
    engine = load_int8_backbone(Bundle.open(starter, verify=False), threads=2)
    tiles = np.load(starter / REFERENCE)["tiles"][:3]
    expected = [engine({"tiles": view[None]})["instances"][0] for view in tiles]
    threads, run_session = [], InferenceSession.run

    def recorded(session, *arguments):
        threads.append(session.get_session_options().intra_op_num_threads)
        return run_session(session, *arguments)

    monkeypatch.setattr(InferenceSession, "run", recorded)
    np.testing.assert_array_equal(engine({"tiles": tiles})["instances"], expected)
    assert threads == [1, 1, 2]


def test_the_folded_pooling_needs_a_tenth_of_the_arithmetic_of_timms():
    operations = []
    ours = ProbePooling(PromptHead(tuple(Group)), rows=10)
    for pooling in (ours, AttentionPoolLatent(768, num_heads=12)):
        with FlopCounterMode(display=False) as counter:
            pooling(torch.zeros(1, 100, 768))
        operations.append(counter.get_total_flops())
    assert operations[0] < operations[1] / 10


def test_the_calibrated_head_gives_each_group_its_fitted_share():
    rng = np.random.default_rng(0)
    people, photos, nudity = (
        rng.normal(size=(200, 768)),
        rng.normal(size=(300, 768)),
        np.eye(768)[0],
    )
    bare = np.arange(200) % 2 == 0
    people[bare, 0] += 3
    risk = RiskScore.fit(nudity, people, bare, photos)
    groups = tuple(category.group for category in DEFAULT_CATEGORIES)
    head = CalibratedHead(groups, risk.margin)
    head.risk.load_state_dict(
        {"weight": torch.tensor(risk.weight[None]), "bias": torch.tensor([risk.bias])}
    )
    with torch.no_grad():
        head.prompts.weight *= 500
        scores = head(torch.tensor(unit(people), dtype=torch.float32)).softmax(1).numpy()
    shares = np.stack([scores[:, np.array(groups) == group].sum(1) for group in Group], axis=1)
    np.testing.assert_allclose(shares, risk.shares(people), atol=1e-5)
    assert 0.08 < np.mean(1 - shares[bare, 0] >= 0.8) < 0.15


def test_a_bundle_from_prompts_blocks_what_they_name(cats_bundle, samples):
    assert not Bundle.open(cats_bundle, verify=False).manifest.calibrated
    with Moderator(cats_bundle) as moderator:
        actions = {name: moderator.classify(path).action for name, path in samples.items()}
    assert actions == dict.fromkeys(samples, "allow") | {"chelsea": "block"}


def test_a_category_without_prompts_is_named(tmp_path, capsys):
    (file := tmp_path / "c.toml").write_text('[a]\ngroup="safe"\n[b]\ngroup="restricted"')
    assert run(["export", f"prompts:{file}", "--out", str(tmp_path / "out")]) == 2
    assert "[a] needs prompts" in capsys.readouterr().err
