"""Which `tritonserver` to run: an installed one, else the build in the nvidia-pytriton wheel."""

import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tilegate.errors import SetupError

_CONNECTION_AGE_MS = 120_000


@dataclass(frozen=True)
class TritonBinary:
    path: Path
    embedded: bool

    @classmethod
    def find(cls) -> "TritonBinary":
        if installed := shutil.which("tritonserver"):
            return cls(Path(installed), embedded=False)
        wheel = find_spec("pytriton")
        if wheel is None or wheel.origin is None:
            raise ModuleNotFoundError(name="pytriton")
        if int(np.__version__.partition(".")[0]) >= 2:
            raise SetupError(
                f"the embedded Triton needs numpy below 2, and this is {np.__version__}"
            )
        return cls(Path(wheel.origin).parent / "tritonserver/bin/tritonserver", embedded=True)

    def arguments(self, workspace: Path) -> list[str]:
        """The start of its command line. The embedded build's backend is put together here."""
        if not self.embedded:
            # A gRPC client looks its server's name up again only when a connection ends, and
            # would otherwise never find a new replica. Calls under way are finished first.
            return [str(self.path), f"--grpc-max-connection-age={_CONNECTION_AGE_MS}"]
        home = self.path.parents[1]
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        stub = home / "python_backend_stubs" / python / "triton_python_backend_stub"
        if not stub.exists():
            raise SetupError(f"the embedded Triton needs Python 3.11 or 3.12, and this is {python}")
        backend = workspace / "backends/python"
        if not backend.exists():
            backend.mkdir(parents=True)
            shared = ("libtriton_python.so", "triton_python_backend_utils.py")
            for file in (stub, *(home / "backends/python" / name for name in shared)):
                (backend / file.name).symlink_to(file)
        return [str(self.path), f"--backend-directory={backend.parent}"]

    def environment(self) -> dict[str, str]:
        # The Python steps ignore PYTHONPATH, and take packages from the first python3 on PATH.
        paths = {"PATH": [str(Path(sys.executable).parent)]}
        if self.embedded:
            libraries = self.path.parents[3] / "nvidia_pytriton.libs"
            paths["LD_LIBRARY_PATH"] = [sysconfig.get_config_var("LIBDIR"), str(libraries)]
        return os.environ | {
            name: os.pathsep.join(filter(None, [*first, os.environ.get(name)]))
            for name, first in paths.items()
        }
