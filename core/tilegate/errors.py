"""Errors whose message is fit to show to a user as one line."""

import json
import re
from typing import ClassVar


class TilegateError(Exception):
    """A failure with a stable `reason` code.

    `classify_many` returns these in place of verdicts, so they have an `action` too.
    """

    action: ClassVar[str] = "error"
    reason: str = "internal"

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason or self.reason

    def detached(self) -> "TilegateError":
        """A copy to keep: the traceback and causes would keep an image's bytes and pixels alive."""
        return type(self)(self.message, self.reason)

    def to_dict(self) -> dict[str, str]:
        return {"action": self.action, "reason": self.reason, "message": self.message}

    def to_json(self) -> bytes:
        return json.dumps(self.to_dict()).encode()

    def to_wire(self) -> str:
        """The text of a failed Triton call, which is all that a failure can carry."""
        return f"[{type(self).__name__}:{self.reason}] {self.message}"

    @staticmethod
    def from_wire(text: str) -> "TilegateError | None":
        """The error that `to_wire` wrote somewhere in `text`, if there is one."""
        found = re.search(r"\[(\w+Error):(\w+)\] (.*)", text)
        if found is None:
            return None
        kinds = {kind.__name__: kind for kind in TilegateError.__subclasses__()}
        return kinds.get(found[1], TilegateError)(found[3], found[2])


class ImageError(TilegateError):
    """The bytes cannot be judged: no image, an unreadable one, or one past a limit."""

    reason = "unreadable"


class BundleError(TilegateError):
    reason = "bad_bundle"


class InputError(TilegateError):
    """A file, folder or option that the user gave is wrong."""

    reason = "bad_input"


class SetupError(TilegateError):
    """This machine lacks something that the job needs."""

    reason = "setup"


class ModelError(TilegateError):
    """A model gave numbers that cannot be trusted."""

    reason = "bad_model_output"


class UnavailableError(TilegateError):
    reason = "unavailable"


class OverloadedError(TilegateError):
    """The server's queue is full. The only error that is worth retrying at once."""

    reason = "overloaded"


class DeadlineError(TilegateError):
    reason = "deadline"
