"""What a model found in one file, before any rule is applied."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from tilegate.coverage import Coverage, Place
from tilegate.decision.categories import Group
from tilegate.decision.verdict import Intent


@dataclass(frozen=True)
class ViewEvidence:
    name: str
    place: Place
    logits: tuple[float, ...]
    """One for each category."""
    intent: Intent | None
    """None without an intent head, or when the likeliest category shows no person."""
    attention: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Evidence:
    model: str
    """The `Bundle.identity` that it came from."""
    categories: tuple[str, ...]
    groups: tuple[Group, ...]
    """One for each category."""
    views: tuple[ViewEvidence, ...]
    coverage: Coverage
    duration_s: float | None = None
    """Of a video."""

    def to_json(self) -> bytes:
        return _JSON.dump_json(self)

    @staticmethod
    def from_json(text: bytes | str) -> "Evidence":
        return _JSON.validate_json(text)


_JSON = TypeAdapter(Evidence)
