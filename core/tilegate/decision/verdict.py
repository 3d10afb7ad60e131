"""What tilegate says about one image."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Self

from tilegate.coverage import Place


class Action(StrEnum):
    """From the mildest to the severest."""

    ALLOW = "allow"
    REVIEW = "review"
    BLOCK = "block"

    @property
    def severity(self) -> int:
        return _ACTIONS.index(self)


_ACTIONS = tuple(Action)


@dataclass(frozen=True)
class Finding:
    """The likeliest value of one attribute or mood."""

    value: str
    confidence: float


@dataclass(frozen=True)
class Intent:
    """How provocative viewers would rate the picture. `score` is the probability of "yes"."""

    score: float
    moods: Mapping[str, Finding]
    attributes: Mapping[str, Finding]

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        moods, attributes = (
            {name: Finding(**finding) for name, finding in fields[layer].items()}
            for layer in ("moods", "attributes")
        )
        return cls(fields["score"], moods, attributes)

    def to_dict(self) -> dict[str, Any]:
        moods, attributes = (
            {name: dict(vars(finding)) for name, finding in layer.items()}
            for layer in (self.moods, self.attributes)
        )
        return {"score": self.score, "moods": moods, "attributes": attributes}


@dataclass(frozen=True)
class Stretch:
    """A part of a video that is not allowed, with its severest action and its highest risk."""

    start_s: float
    end_s: float
    action: Action
    risk: float


@dataclass(frozen=True)
class Timeline:
    duration_s: float
    flagged: tuple[Stretch, ...]

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        flagged = (
            Stretch(each["start_s"], each["end_s"], Action(each["action"]), each["risk"])
            for each in fields["flagged"]
        )
        return cls(fields["duration_s"], tuple(flagged))


@dataclass(frozen=True)
class Verdict:
    """The action for an image. The figures are those of `view`, the view that decided it."""

    action: Action
    reason: str
    category: str
    risk: float
    scores: Mapping[str, float]
    intent: Intent | None
    attention: tuple[tuple[float, ...], ...]
    view: str
    views: int
    complete: bool
    model: str
    place: Place = field(default=Place(), kw_only=True)
    timeline: Timeline | None = field(default=None, kw_only=True)
    """Only for a video."""

    def to_dict(self) -> dict[str, Any]:
        return {
            **vars(self),
            "scores": dict(self.scores),
            "intent": self.intent and self.intent.to_dict(),
            "place": dict(vars(self.place)),
            "timeline": self.timeline and asdict(self.timeline),
        }

    def to_json(self) -> bytes:
        return json.dumps(self.to_dict()).encode()

    @classmethod
    def from_json(cls, text: bytes | str) -> Self:
        """Fields that a later server adds are ignored."""
        fields = json.loads(text)
        fields["action"] = Action(fields["action"])
        fields["intent"] = fields["intent"] and Intent.from_dict(fields["intent"])
        fields["attention"] = tuple(map(tuple, fields["attention"]))
        fields["place"] = Place.from_dict(fields.get("place", {}))
        fields["timeline"] = fields.get("timeline") and Timeline.from_dict(fields["timeline"])
        return cls(**{name: fields[name] for name in cls.__dataclass_fields__})
