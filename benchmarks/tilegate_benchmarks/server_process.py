"""`tilegate serve` as a child process, for the benchmarks and the demo."""

import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from tilegate.errors import SetupError

_PATIENCE_S = 900  # the first start on the starter downloads and exports it


class BackgroundServer:
    """Ready once made, on free loopback ports. Leaving its `with` block stops it."""

    def __init__(
        self,
        bundle: Path | None,
        *options: str | Path,
    ) -> None:
        model = ["--model", bundle] if bundle else []
        command = [sys.executable, "-m", "tilegate_cli", "serve", "--port=0", "--metrics-port=0"]
        self.log: list[str] = []
        self._logged = threading.Condition()
        self._ended = False
        self.process = subprocess.Popen(
            [*command, *model, *options],  # type: ignore[list-item]
            stderr=subprocess.PIPE,
            text=True,
        )
        threading.Thread(target=self._read, args=[self.process.stderr], daemon=True).start()
        try:
            self.address = self.wait_for(r"^Serving .* on (\S+)$")[1]
            self.metrics_url = self.wait_for(r"^Metrics on (\S+)$")[1]
        except BaseException:
            self.stop()
            raise

    def wait_for(self, pattern: str, after: int = 0) -> re.Match[str]:
        """The first line of `log[after:]` that matches, once there is one."""

        def find() -> re.Match[str] | None:
            return next(filter(None, (re.search(pattern, line) for line in self.log[after:])), None)

        with self._logged:
            self._logged.wait_for(lambda: find() or self._ended, _PATIENCE_S)
        if found := find():
            return found
        raise SetupError(f"the server ended or fell silent: {' / '.join(self.log[-3:])}")

    def reload(self) -> str:
        """Have it read its bundle and policy again, and return what it said of that."""
        seen = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        return self.wait_for(r"^(Replaced|Not replaced)", seen).string

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait()

    def _read(self, lines: Iterable[str]) -> None:
        for line in lines:
            with self._logged:
                self.log.append(line.rstrip())
                self._logged.notify_all()
        with self._logged:
            self._ended = True
            self._logged.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
