"""What a study is: jobs that can run anywhere in any order, and a report on their results."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, cast

from stream_bandit.errors import InputError, quote

#: Each study's module, which is a `Study`. The first is the default.
STUDIES = {
    "pessimism": "stream_bandit.experiments.pessimism.study",
    "defaults": "stream_bandit.experiments.defaults.study",
    "delay": "stream_bandit.experiments.delay.study",
    "dial": "stream_bandit.experiments.delay.sweep",
    "pages": "stream_bandit.experiments.pages.study",
    "epsilon": "stream_bandit.experiments.pages.tuning",
    "coverage": "stream_bandit.experiments.coverage.study",
}

Row = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """A call of a module's function. Its arguments and the rows it returns must fit in JSON."""

    #: Unique within the study. It names the file of the result, and `redo` matches it.
    name: str
    function: Callable[..., list[Row]]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    #: The share of the progress bar, in any unit.
    cost: float = 1.0


class Study(Protocol):
    """Each of `rows` is one that a job returned, together with that job's arguments."""

    def jobs(self, quick: bool) -> Sequence[Job]: ...

    def tables(self, rows: Sequence[Row]) -> dict[str, list[Row]]:
        """The tables by name. The rows of one table have the same keys."""

    def draw(self, rows: Sequence[Row], folder: Path) -> list[Path]:
        """Write the figures. Only this may import matplotlib."""


def find_study(name: str) -> Study:
    if name not in STUDIES:
        raise InputError(f"the study is {quote(name)}, expected one of {', '.join(STUDIES)}")
    return cast(Study, importlib.import_module(STUDIES[name]))
