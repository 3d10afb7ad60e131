"""What viewers are asked about a picture, with the order and numbers of the published labels."""

from tilegate.intent import Question


def _question(name: str, values: str, first_number: int = 0) -> Question:
    return Question(name, tuple(values.split()), first_number)


ATTRIBUTES = (
    _question("skin", "clothed bare_bodied private_parts", 1),
    _question("scene", "outdoor outdoor_event indoor_props indoor_flat", 1),
    _question("posture", "straight arched crawling knees_folded", 1),
    _question("movement", "standing sitting lying walking", 1),
    _question("body_facing", "away towards"),
    _question("face_facing", "away towards"),
    _question("head", "straight up down"),
    _question("limbs_spread", "no arms legs both"),
    _question("hands_behind_head", "no elbows_up elbows_down"),
    _question("hands", "straight covering crossed"),
    _question("fingers_at_face", "no yes"),
    _question("gaze", "away straight up down", 1),
    _question("eyebrows", "normal frowning raised", 1),
    _question("smile", "none duchenne non_duchenne"),
    _question("eyelids", "closed open narrowed wink"),
    _question("mouth", "closed open"),
    _question("lip_bite_or_tongue", "no yes"),
)
MOODS = tuple(
    _question(name, "no yes") for name in ("defensive", "suggestive", "playful", "relaxed", "upset")
)
INTENT = _question("intent", "no maybe yes", -1)
YES = INTENT.values.index("yes")

LAYERS = {"attributes": ATTRIBUTES, "moods": MOODS, "intent": (INTENT,)}
