"""Fetching a model from the Hugging Face hub: its settings and safetensors, and no code."""

from functools import cache
from pathlib import Path

from huggingface_hub import snapshot_download

from tilegate.errors import SetupError


@cache
def download(name: str, revision: str | None = None) -> Path:
    patterns = ["*.json", "*.safetensors", "README.md"]
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub's own errors, and those of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"cannot fetch {name} from the Hugging Face hub: {cause}") from error
