"""Run the command line in the test's own process."""

import io
import json
import logging
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, NamedTuple

import pytest

from stream_bandit.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self) -> Any:
        assert self.status == 0, self.err
        return json.loads(self.out)


def run_cli(*arguments: object) -> Outcome:
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    for package in ("stream_bandit", "stream_bandit_connectors"):
        logging.getLogger(package).handlers.clear()
    return Outcome(stop.value.code, out.getvalue(), err.getvalue())
