"""Writing a policy as TOML, and changing some keys of a user's file without touching the rest."""

import codecs
import tomllib
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from tilegate.decision.policy import Policy
from tilegate.errors import InputError
from tilegate.files.outputs import rewritten_file


def write_policy(path: Path, policy: Policy) -> None:
    """Replace a policy file of tilegate's own, so that a reader sees the old one or the new."""
    with rewritten_file(path) as draft:
        draft.write_text(tomlkit.dumps(policy.model_dump()), encoding="utf-8")


def edit_policy(path: Path, changes: Mapping[str, object], profile: str | None = None) -> None:
    """Set keys at the top level, or in a profile that the file has."""
    Policy.read(path)  # which refuses any other kind of file
    encoding = "utf-8-sig" if path.read_bytes().startswith(codecs.BOM_UTF8) else "utf-8"
    with path.open(encoding=encoding) as file:
        text = file.read()
        newline = file.newlines if isinstance(file.newlines, str) else None
    text += "" if text.endswith("\n") else "\n"
    document, expected = tomlkit.parse(text), tomllib.loads(text)
    for keys in (document, expected):
        (keys if profile is None else keys["profiles"][profile]).update(changes)
    if not _reads_as(edited := document.as_string(), expected):  # tomlkit garbles dotted keys
        values = ", ".join(f"{key} = {value!r}" for key, value in changes.items())
        raise InputError(f"{path} is unchanged, as its layout cannot be edited; set {values}")
    with rewritten_file(path) as draft:
        draft.write_text(edited, encoding, newline=newline)


def _reads_as(text: str, expected: Mapping[str, object]) -> bool:
    try:
        return tomllib.loads(text) == expected
    except tomllib.TOMLDecodeError:
        return False
