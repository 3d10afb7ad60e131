"""Which category, and so which group, each of a classifier's labels belongs to."""

from collections.abc import Sequence

from tilegate.decision.categories import Category, Group
from tilegate.errors import InputError

REST = "*"
KNOWN_LABELS = {"normal": Group.SAFE, "sfw": Group.SAFE, "nsfw": Group.RESTRICTED}
"""Those of Falconsai/nsfw_image_detection (normal, nsfw) and Marqo/nsfw-image-detection-384 (NSFW,
SFW). A model is known by its labels and not its name, so that a copy in a folder is known too."""


def known_categories(labels: Sequence[str]) -> tuple[Category, ...]:
    if not all(label.lower() in KNOWN_LABELS for label in labels):
        raise InputError(
            f"say which of this model's {len(labels)} labels ({'; '.join(labels[:4])}...) "
            "are to be blocked, with --categories FILE (see docs/models.md)"
        )
    return tuple(Category(name=label, group=KNOWN_LABELS[label.lower()]) for label in labels)


def assign_labels(labels: Sequence[str], categories: Sequence[Category]) -> tuple[int, ...]:
    """For each label, the index of its category."""
    owners: dict[int, int] = {}
    rest = None
    for index, category in enumerate(categories):
        for wanted in category.labels or (category.name,):
            if wanted == REST:
                rest = index
            elif owners.setdefault(_find(wanted, labels), index) != index:
                raise InputError(f"the label {wanted!r} is in two categories")
    assigned = []
    for position, label in enumerate(labels):
        if (owner := owners.get(position, rest)) is None:
            raise InputError(
                f'the label {label!r} is in no category; labels = ["*"] takes the rest'
            )
        assigned.append(owner)
    if empty := [category for index, category in enumerate(categories) if index not in assigned]:
        raise InputError(f"no label is left for the category {empty[0].name!r}")
    return tuple(assigned)


def _find(wanted: str | int, labels: Sequence[str]) -> int:
    """A label by its number, its name, or one of the names between its commas."""
    if isinstance(wanted, int):
        found = [wanted] if 0 <= wanted < len(labels) else []
    else:
        name, names = wanted.strip().lower(), [label.lower() for label in labels]
        found = [index for index, label in enumerate(names) if label == name]
        found = found or [index for index, label in enumerate(names) if name in label.split(", ")]
    if len(found) != 1:
        cause = f"is ambiguous: give one of the numbers {found}" if found else "is not the model's"
        raise InputError(f"the label {wanted!r} {cause}")
    return found[0]
