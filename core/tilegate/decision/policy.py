"""The policy: how files are sampled, the rules that judge them, and named variants of the rules."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_serializer, field_validator

from tilegate.contract import MAX_VIEWS
from tilegate.errors import InputError
from tilegate.files.settings import Settings, explain, read_toml

Probability = Annotated[float, Field(ge=0, le=1, strict=True)]


class Sampling(Settings):
    """Which views of a file the model scores. Changing it changes the evidence."""

    max_views: Annotated[int, Field(ge=1, le=MAX_VIEWS, strict=True)] = MAX_VIEWS
    """For one file, over all rounds."""
    close_windows: bool = False
    """Also judge large pictures in closer windows, whether or not they have panels."""


class Rules(Settings):
    """How evidence becomes an action. Changing them needs no new inference."""

    rule: Literal["default", "paper"] = "default"
    """`paper` looks at the likeliest category alone: Algorithm 1 of Wu and Xie 2023."""
    block_restricted: Probability = 0.7
    block_risk: Probability = 0.8
    review_risk: Probability = 0.5
    review_intent: Probability = 0.9
    """Intent scores above this raise `allow` to `review`, so 1 turns that off."""
    temperature: Annotated[float, Field(gt=0, strict=True)] = 1.0
    unjudged_media: Literal["pass", "withhold"] = "pass"
    """What the gateway does with video or PDF that it cannot judge in full."""

    @field_validator("rule", "unjudged_media", mode="before")
    @classmethod
    def _any_case(cls, word: object) -> object:
        return word.strip().lower() if isinstance(word, str) else word

    def overlaid(self, other: Self) -> Self:
        """A copy with the keys that `other` sets explicitly."""
        return self.model_copy(update={key: getattr(other, key) for key in other.model_fields_set})


class Policy(Sampling, Rules):
    format_version: Literal[1] = 1
    profiles: dict[str, Rules] = Field(default={}, exclude_if=lambda profiles: not profiles)
    """Each overrides only the keys that it sets."""

    @field_serializer("profiles")
    def _only_their_own_keys(self, profiles: dict[str, Rules]) -> dict[str, dict[str, Any]]:
        return {name: rules.model_dump(exclude_unset=True) for name, rules in profiles.items()}

    @classmethod
    def read(cls, path: Path) -> Self:
        """A TOML file, to be laid over a bundle's policy with `overlaid`."""
        keys = read_toml(path)
        try:
            if isinstance(tables := keys.get("profiles"), dict):
                keys["profiles"] = {name: _profile(name, table) for name, table in tables.items()}
            return cls.model_validate(keys)
        except ValidationError as error:
            raise InputError(f"{path}: {explain(error, Policy)}", "bad_policy") from error
        except ValueError as error:
            raise InputError(f"{path}: {error}", "bad_policy") from error

    @property
    def sampling(self) -> Sampling:
        return Sampling(**{key: getattr(self, key) for key in Sampling.model_fields})

    def rules(self, profile: str | None = None) -> Rules:
        """The rules of a profile, or with None the top-level ones."""
        rules = Rules(**{key: getattr(self, key) for key in Rules.model_fields})
        if profile is None:
            return rules
        if profile not in self.profiles:
            known = ", ".join(map(repr, self.profiles)) or "none"
            message = f"unknown profile {profile[:100]!r}; the policy has {known}"
            raise InputError(message, "unknown_profile")
        return rules.overlaid(self.profiles[profile])


def _profile(name: str, table: object) -> Rules:
    if not name.strip() or not name.isprintable():
        raise ValueError(f"{name!r} cannot be the name of a profile")
    if not isinstance(table, dict):
        raise ValueError(f"profiles.{name} must be a table of rules, such as [profiles.strict]")
    if shared := sorted(table.keys() & (Policy.model_fields.keys() - Rules.model_fields.keys())):
        raise ValueError(
            f"[profiles.{name}] cannot set {shared[0]}, which all profiles share; "
            "move it above the first table"
        )
    try:
        return Rules.model_validate(table)
    except ValidationError as error:
        raise ValueError(f"[profiles.{name}] {explain(error, Rules)}") from error
