import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilegate.categories import DEFAULT_CATEGORIES, Group, load_categories
from tilegate.errors import InputError, ModelError
from tilegate.policy import Policy
from tilegate.verdict import Action

GROUPS = [category.group for category in DEFAULT_CATEGORIES]
seeded = settings(derandomize=True, deadline=None, max_examples=300)
# Raised to a power, so that one category often dominates.
scores = st.lists(st.floats(0.01, 1), min_size=7, max_size=7).map(
    lambda weights: np.power(weights, 6) / np.power(weights, 6).sum()
)
thresholds = st.floats(0, 1)


def algorithm_1(row):
    code, probability = int(np.argmax(row)) + 1, max(row)
    if code <= 2:
        return False
    return probability >= (0.7 if code < 7 else 0.8)


@seeded
@given(scores)
def test_the_paper_rule_is_algorithm_1_and_the_default_blocks_all_that_it_does(row):
    assert (Policy(rule="paper").decide(row, GROUPS).action is Action.BLOCK) == algorithm_1(row)
    assert Policy().decide(row, GROUPS).action is Action.BLOCK or not algorithm_1(row)


@seeded
@given(scores, st.integers(2, 6), thresholds, thresholds, thresholds, thresholds)
def test_a_higher_risk_never_gives_a_milder_action(row, risky, moved, restricted, block, review):
    policy = Policy(block_restricted=restricted, block_risk=block, review_risk=review)
    riskier = row.copy()
    riskier[0] -= moved * row[0]
    riskier[risky] += moved * row[0]
    before, after = (policy.decide(r, GROUPS).action for r in (row, riskier))
    assert after.severity >= before.severity


@seeded
@given(scores, st.integers(0, 6), st.sampled_from([math.nan, math.inf]))
def test_a_score_that_is_no_number_is_an_error(row, index, bad):
    with pytest.raises(ModelError):
        Policy().decide(row, GROUPS, intent=bad)
    row[index] = bad
    with pytest.raises(ModelError):
        Policy().decide(row, GROUPS)


def test_the_default_blocks_a_picture_split_between_two_explicit_categories():
    split = [0.01, 0, 0.5, 0.49, 0, 0, 0]
    assert Policy().decide(split, GROUPS).action is Action.BLOCK
    assert Policy(rule="paper").decide(split, GROUPS).action is Action.REVIEW


def test_intent_raises_allow_to_review_and_no_further():
    assert Policy().decide([1, 0, 0, 0, 0, 0, 0], GROUPS, 1.0)[:2] == (Action.REVIEW, "intent")
    assert Policy().decide([0.3, 0, 0, 0, 0, 0, 0.7], GROUPS, 1.0).action is Action.REVIEW
    assert Policy(review_intent=1).decide([1, 0, 0, 0, 0, 0, 0], GROUPS, 1.0).action is Action.ALLOW


@pytest.mark.parametrize(
    "content",
    [
        b'format_version = 1\nrule = "paper"\nblock_risk = 1\n',
        b'\xef\xbb\xbfrule = "paper"\r\nblock_risk = 1.0\r\n',
        b"# mine\n\n  rule='Paper '  # as published\n\tblock_risk=1",
    ],
)
def test_a_policy_file_replaces_only_the_keys_that_it_has(tmp_path, content):
    (file := tmp_path / "policy.toml").write_bytes(content)
    expected = Policy(rule="paper", block_risk=1.0, review_intent=0.6)
    assert Policy(review_intent=0.6).overlaid(file) == expected


def test_a_written_policy_reads_back(tmp_path):
    policy = Policy(rule="paper", review_risk=1e-7, temperature=1.25, close_windows=True)
    (file := tmp_path / "policy.toml").write_text(policy.to_toml())
    assert Policy().overlaid(file) == policy


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"block_risc = 0.8", "unknown key 'block_risc'"),
        (b"block_risk = 80", "less than or equal to 1"),
        (b"block_risk = nan", "block_risk"),
        (b"block_risk = true", "block_risk"),
        (b"block_risk = 0,8", "line 1"),
        (b"[policy]\nblock_risk = 0.8", "unknown key 'policy'"),
        (b"format_version = 2", "format_version"),
        ("block_risk = 0.8".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_policy_file_gets_one_line_with_the_cause(tmp_path, content, cause):
    (file := tmp_path / "policy.toml").write_bytes(content)
    with pytest.raises(InputError, match=cause) as caught:
        Policy().overlaid(file)
    assert "\n" not in str(caught.value)


def test_categories_keep_their_order_however_they_are_typed(tmp_path):
    (file := tmp_path / "c.toml").write_bytes(
        '\ufeff["chat é"]\r\ngroup = "Restricted "\r\nprompts = "a cat"\r\n'
        '[aardvark]\r\ngroup = "safe"\r\nhas_person = false\r\n'.encode()
    )
    cat, other = load_categories(file)
    assert (cat.name, cat.group, cat.prompts) == ("chat é", Group.RESTRICTED, ("a cat",))
    assert (other.name, other.has_person) == ("aardvark", False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[a]\ngroup = "bad"\n[b]\ngroup = "safe"', r"\[a\] group = 'bad'"),
        ('[a]\n[b]\ngroup = "safe"', "group is missing"),
        ('[a]\ngroup = "safe"', "at least two"),
        ('a = "safe"', "must be a table"),
    ],
)
def test_a_wrong_categories_file_names_the_cause(tmp_path, content, cause):
    (file := tmp_path / "c.toml").write_text(content)
    with pytest.raises(InputError, match=cause):
        load_categories(file)
