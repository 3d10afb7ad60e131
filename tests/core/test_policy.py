import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilegate.bundle import Bundle
from tilegate.decision.categories import DEFAULT_CATEGORIES, Group, load_categories
from tilegate.decision.decide import judge_view
from tilegate.decision.policy import Policy, Rules
from tilegate.decision.policy_file import write_policy
from tilegate.decision.verdict import Action
from tilegate.errors import InputError, ModelError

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
    assert (judge_view(row, GROUPS, Rules(rule="paper")).action is Action.BLOCK) == algorithm_1(row)
    assert judge_view(row, GROUPS, Rules()).action is Action.BLOCK or not algorithm_1(row)


@seeded
@given(scores, st.integers(2, 6), thresholds, thresholds, thresholds, thresholds)
def test_a_higher_risk_never_gives_a_milder_action(row, risky, moved, restricted, block, review):
    rules = Rules(block_restricted=restricted, block_risk=block, review_risk=review)
    riskier = row.copy()
    riskier[0] -= moved * row[0]
    riskier[risky] += moved * row[0]
    before, after = (judge_view(r, GROUPS, rules).action for r in (row, riskier))
    assert after.severity >= before.severity


@seeded
@given(scores, st.integers(0, 6), st.sampled_from([math.nan, math.inf]))
def test_a_score_that_is_no_number_is_an_error(row, index, bad):
    with pytest.raises(ModelError):
        judge_view(row, GROUPS, Rules(), intent=bad)
    row[index] = bad
    with pytest.raises(ModelError):
        judge_view(row, GROUPS, Rules())


def test_the_default_blocks_a_picture_split_between_two_explicit_categories():
    split = [0.01, 0, 0.5, 0.49, 0, 0, 0]
    assert judge_view(split, GROUPS, Rules()).action is Action.BLOCK
    assert judge_view(split, GROUPS, Rules(rule="paper")).action is Action.REVIEW


def test_intent_raises_allow_to_review_and_no_further():
    assert judge_view([1, 0, 0, 0, 0, 0, 0], GROUPS, Rules(), 1.0)[:2] == (Action.REVIEW, "intent")
    assert judge_view([0.3, 0, 0, 0, 0, 0, 0.7], GROUPS, Rules(), 1.0).action is Action.REVIEW
    assert (
        judge_view([1, 0, 0, 0, 0, 0, 0], GROUPS, Rules(review_intent=1), 1.0).action
        is Action.ALLOW
    )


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
    assert Policy(review_intent=0.6).overlaid(Policy.read(file)) == expected


def test_a_written_policy_reads_back(tmp_path):
    policy = Policy(
        rule="paper",
        review_risk=1e-7,
        temperature=1.25,
        close_windows=True,
        profiles={'Year "7"': {"review_risk": 0.2}},
    )
    write_policy(file := tmp_path / "policy.toml", policy)
    assert Policy.read(file).rules('Year "7"').temperature == 1.25
    assert Policy().overlaid(Policy.read(file)) == policy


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
        (b"[profiles.a]\nblock_risc = 0.8", r"\[profiles.a\] unknown key 'block_risc'"),
        (b"[profiles.a]\nblock_risk = 80", r"\[profiles.a\] block_risk = 80"),
        (b"[profiles.a]\nmax_views = 4", "all profiles share; move it above"),
        (b"[profiles]\nblock_risk = 0.8", "must be a table of rules"),
        (b'[profiles.""]', "cannot be the name"),
        (b"[[profiles]]\nblock_risk = 0.8", "profiles = "),
        ("block_risk = 0.8".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_policy_file_gets_one_line_with_the_cause(tmp_path, content, cause):
    (file := tmp_path / "policy.toml").write_bytes(content)
    with pytest.raises(InputError, match=cause) as caught:
        Policy.read(file)
    assert "\n" not in str(caught.value)


def test_a_profile_overrides_the_top_level_which_overrides_the_bundle(tmp_path):
    (file := tmp_path / "policy.toml").write_text(
        "block_risk = 0.6\nreview_risk = 0.4\n[profiles.strict]\nreview_risk = 0.2\n[profiles.same]"
    )
    policy = Policy(review_intent=0.7).overlaid(Policy.read(file))
    assert policy.rules("strict") == Rules(review_intent=0.7, block_risk=0.6, review_risk=0.2)
    assert policy.rules("same") == policy.rules()
    assert policy.rules().review_risk == 0.4
    with pytest.raises(
        InputError, match="unknown profile 'Strict'; the policy has 'strict', 'same'"
    ):
        policy.rules("Strict")


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("block_risk = 0.95", "block_restricted = 0.7 still blocks"),
        ("[profiles.lax]\nblock_risk = 0.95", "[profiles.lax] with block_risk = 0.95"),
        ("block_restricted = 0.9", "block_restricted = 0.9 has no effect"),
        ("review_risk = 0.9", "review_risk = 0.9 has no effect"),
        ("block_risk = 0.3", "review_risk = 0.5 has no effect"),
        ("block_risk = 0.95\nblock_restricted = 0.9", None),
        ("block_risk = 0.7\nreview_risk = 0.4", None),
        ('rule = "paper"\nblock_restricted = 0.9', None),
        ("review_risk = 1", None),
        ("max_views = 4", None),
    ],
)
def test_a_key_that_another_makes_moot_is_named(mil_bundle, tmp_path, caplog, content, warning):
    (file := tmp_path / "policy.toml").write_text(content)
    Bundle.open(mil_bundle, verify=False).policy(file)
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])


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
