"""The real Apache Kafka of `scripts/broker`, for tests."""

import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

SCRIPT = Path(__file__).parents[2] / "scripts" / "broker"


def missing_programs() -> list[str]:
    return [
        name for name, program in [("Java", "java"), ("Maven", "mvn")] if not shutil.which(program)
    ]


class LocalBroker:
    """One broker. It keeps its address over a restart, and its topics too if it has `data`."""

    def __init__(
        self,
        data: Path | None = None,
        properties: Mapping[str, str] | None = None,
        logins: Sequence[str] = (),
    ) -> None:
        self.address = self.login_address = ""
        self._logins = [f"--login={login}" for login in logins]
        self._options = [f"--set={key}={value}" for key, value in (properties or {}).items()]
        self._options += [f"--data={data}"] if data else []
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        port = self.address.partition(":")[2] or "0"
        command = [sys.executable, str(SCRIPT), f"--port={port}", *self._options, *self._logins]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            assert self._process.stdout
            self.address = self._process.stdout.readline().strip()
            assert self.address, "scripts/broker did not start; its stderr says why"
            if self._logins:
                self.login_address = self._process.stdout.readline().strip()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.communicate()
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
