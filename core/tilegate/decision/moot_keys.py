"""Warnings for a policy file in which one threshold keeps another from having its effect."""

from collections.abc import Collection, Iterator

from tilegate.decision.categories import Group
from tilegate.decision.policy import Policy, Rules


def moot_key_warnings(written: Policy, base: Policy, groups: Collection[Group]) -> Iterator[str]:
    """`written` is the file, `base` the policy under it, and `groups` those that the model has."""
    yield from _warnings(written, base.rules(), groups)
    top_level = base.overlaid(written).rules()
    for name, profile in written.profiles.items():
        for warning in _warnings(profile, top_level, groups):
            yield f"[profiles.{name}] {warning}"


def _warnings(written: Rules, inherited: Rules, groups: Collection[Group]) -> Iterator[str]:
    keys, rules = written.model_fields_set, inherited.overlaid(written)
    block_risk, block_restricted, review_risk = (
        f"{key} = {getattr(rules, key):g}"
        for key in ("block_risk", "block_restricted", "review_risk")
    )
    # By default `block_risk` lies a little above `block_restricted`, for borderline pictures.
    is_surprising = rules.block_risk > inherited.block_risk or Group.BORDERLINE not in groups
    if (
        "block_risk" in keys
        and "block_restricted" not in keys
        and Group.RESTRICTED in groups
        and rules.block_risk > rules.block_restricted
        and is_surprising
    ):
        yield f"with {block_risk}, {block_restricted} still blocks at a lower risk; set both"
    if rules.rule == "paper":  # its thresholds are on single categories, not on the risk
        return
    if "block_restricted" in keys and rules.block_restricted > rules.block_risk:
        yield f"{block_restricted} has no effect, because {block_risk} blocks first"
    # A `review_risk` of 1 is the way to switch that rule off.
    if keys & {"review_risk", "block_risk"} and rules.block_risk < rules.review_risk < 1:
        yield f"{review_risk} has no effect, because {block_risk} blocks first"
