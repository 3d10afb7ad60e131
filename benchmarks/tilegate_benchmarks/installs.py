"""Installing the alternatives apart from tilegate, which does not depend on them."""

import subprocess
import sys
from pathlib import Path

from tilegate.errors import SetupError


def pip_install(python: Path | str, *arguments: str) -> None:
    install = [str(python), "-m", "pip", "install", "--quiet", *arguments]
    if subprocess.run(install, stdout=sys.stderr, check=False).returncode:
        raise SetupError("pip could not install the peers; its own message is above")
