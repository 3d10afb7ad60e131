"""Writing a policy as TOML, and changing some keys of a user's file without touching the rest."""

import codecs
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from tilegate.decision.policy import Policy
from tilegate.files.outputs import rewritten_file


def write_policy(path: Path, policy: Policy) -> None:
    """Replace a policy file of tilegate's own, so that a reader sees the old one or the new."""
    with rewritten_file(path) as draft:
        draft.write_text(tomlkit.dumps(policy.model_dump()), encoding="utf-8")


def edit_policy(path: Path, changes: Mapping[str, object], profile: str | None = None) -> None:
    """Set keys at the top level, or in a profile that the file has."""
    Policy.read(path)  # which refuses any other kind of file
    content = path.read_bytes()
    text = content.decode("utf-8-sig")
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    table = document if profile is None else document["profiles"][profile]
    table.update(changes)
    encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    with rewritten_file(path) as draft:
        draft.write_text(document.as_string(), encoding, newline="\r\n" if "\r\n" in text else "\n")
