"""Writing a bundle, and deciding whether it may replace the one that is there."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tilegate.bundle import FILES, INTENT, MANIFEST, Bundle, graph_name
from tilegate.bundle.manifest import Manifest
from tilegate.contract import BACKBONE
from tilegate.errors import BundleError, InputError
from tilegate.files.inputs import sha256_of
from tilegate.files.outputs import Hashes, check_folder, new_folder

TRAINED_INTENT = "intent"
"""The key of `provenance` that describes an intent head which the user trained."""
_CHECKSUM = "manifest_sha256"
"""The key of `provenance` that shows whether the manifest was edited by hand."""


def check_bundle_output(out: Path, new_head_for: Bundle | None = None) -> None:
    """A trained intent head in `out` may give way only to a new head for the same backbone."""
    check_folder(out, _replaceable_files(out, new_head_for))


@contextmanager
def new_bundle(out: Path, new_head_for: Bundle | None = None) -> Iterator[Path]:
    """Yield a folder to fill and `seal`. It becomes `out` when the block succeeds."""
    with new_folder(out, partial(_replaceable_files, new_head_for=new_head_for)) as folder:
        yield folder


def seal(folder: Path, manifest: Manifest) -> Bundle:
    """Write the manifest, with the hashes of the files that are in `folder` now."""
    files = {name: sha256_of(folder / name) for name in FILES if (folder / name).exists()}
    fields = json.loads(manifest.model_copy(update={"files": files}).model_dump_json())
    fields["provenance"][_CHECKSUM] = _checksum(fields)
    (folder / MANIFEST).write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")
    return Bundle.open(folder, verify=False)


def _replaceable_files(out: Path, new_head_for: Bundle | None) -> Hashes:
    try:
        old = Bundle.open(out, verify=False).manifest
    except BundleError:
        return {}
    backbone = graph_name(BACKBONE)
    is_retrained = new_head_for and new_head_for.manifest.files[backbone] == old.files[backbone]
    if TRAINED_INTENT in old.provenance and not is_retrained:
        raise InputError(
            f"{out} holds a trained intent head ({INTENT}), which would be lost; "
            "name another folder"
        )
    stored = old.provenance.get(_CHECKSUM)  # version 0.1.0 wrote none
    is_edited = stored and stored != _checksum(json.loads((out / MANIFEST).read_bytes()))
    return {**old.files, MANIFEST: "" if is_edited else sha256_of(out / MANIFEST)}


def _checksum(fields: dict[str, Any]) -> str:
    provenance = {key: value for key, value in fields["provenance"].items() if key != _CHECKSUM}
    content = json.dumps({**fields, "provenance": provenance}, sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()
