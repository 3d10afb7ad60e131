"""The model that a new user starts on: SigLIP 2 under small fitted heads."""

from pathlib import Path

PROMPTS, HEAD, INTENT = (
    Path(__file__).with_name(name) for name in ("prompts.toml", "head.npz", "intent.npz")
)
