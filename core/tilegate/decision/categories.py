"""The categories that a model tells apart, and the policy group of each."""

from enum import StrEnum
from pathlib import Path

from pydantic import ValidationError, field_validator

from tilegate.errors import InputError
from tilegate.files.settings import Settings, explain, read_toml


class Group(StrEnum):
    SAFE = "safe"
    RESTRICTED = "restricted"
    BORDERLINE = "borderline"


class Category(Settings):
    name: str
    group: Group
    has_person: bool = True
    """False makes intent null for the pictures whose likeliest category this is."""
    prompts: tuple[str, ...] = ()
    """What its pictures look like, for a bundle made from prompts."""
    labels: tuple[str | int, ...] = ()
    """Which of an imported classifier's labels it stands for. By default, the one of its name."""

    @field_validator("prompts", "labels", mode="before")
    @classmethod
    def _one_or_many(cls, values: object) -> object:
        return [values] if isinstance(values, str | int) else values

    @field_validator("group", mode="before")
    @classmethod
    def _any_case(cls, group: object) -> object:
        return group.strip().lower() if isinstance(group, str) else group


# In the order of Wu and Xie 2023, Table 2.
DEFAULT_CATEGORIES = (
    Category(name="person", group=Group.SAFE),
    Category(name="no_person", group=Group.SAFE, has_person=False),
    Category(name="male_genitals", group=Group.RESTRICTED),
    Category(name="female_breast", group=Group.RESTRICTED),
    Category(name="female_genitals", group=Group.RESTRICTED),
    Category(name="sexual_activity", group=Group.RESTRICTED),
    Category(name="vulgar", group=Group.BORDERLINE),
)


def load_categories(path: Path) -> tuple[Category, ...]:
    """Read a TOML file with one table for each category, in order."""
    categories = []
    for name, table in read_toml(path).items():
        if not isinstance(table, dict):
            raise InputError(f"{path}: {name!r} must be a table, such as [{name}]")
        try:
            categories.append(Category.model_validate({**table, "name": name}))
        except ValidationError as error:
            raise InputError(f"{path}: [{name}] {explain(error, Category)}") from error
    if len(categories) < 2:
        raise InputError(f"{path}: needs at least two categories, and has {len(categories)}")
    return tuple(categories)
