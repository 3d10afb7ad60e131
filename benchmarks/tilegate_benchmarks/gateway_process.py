"""`tilegate gateway` as a child process, for its benchmark."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

from tilegate.errors import SetupError

_READY = re.compile(r"ICAP on icap://\S+:(\d+)/.*\nHTTP on (\S+:(\d+))/\n")
_PATIENCE_S = 120


class BackgroundGateway:
    """Ready once made, on free loopback ports. Leaving its `with` block stops it."""

    def __init__(self, url: str, *options: str | Path) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tilegate-")
        self.log_file, self._said = Path(self._folder.name, "out"), Path(self._folder.name, "said")
        command = [sys.executable, "-m", "tilegate_cli", "gateway", f"--url={url}"]
        command += ["--icap-port=0", "--http-port=0", *map(str, options)]
        with self.log_file.open("wb") as out, self._said.open("wb") as said:
            self.process = subprocess.Popen(command, stdout=out, stderr=said)
        deadline = time.monotonic() + _PATIENCE_S
        while not (ready := _READY.search(said_so_far := self.messages())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise SetupError(f"the gateway did not start: {said_so_far.strip()}")
            time.sleep(0.02)
        self.icap_port, self.http_url, self.http_port = int(ready[1]), ready[2], int(ready[3])

    def messages(self) -> str:
        return self._said.read_text(encoding="utf-8")

    def stop(self) -> int:
        self.process.terminate()
        status = self.process.wait()
        self._folder.cleanup()
        return status

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
