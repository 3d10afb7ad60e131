"""An on-premises adult-content filter for images."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tilegate.decision.verdict import Action, Intent, Verdict
from tilegate.errors import TilegateError

if TYPE_CHECKING:
    from tilegate.moderator import Moderator

__all__ = ["Action", "Intent", "Moderator", "TilegateError", "Verdict"]

# These libraries report usage to their makers unless told not to before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    """Import `Moderator` on first use, so that the command starts without NumPy and Pillow."""
    if name == "Moderator":
        return import_module("tilegate.moderator").Moderator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
