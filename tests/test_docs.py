"""The examples in the manual run.

A page's `python` blocks share a namespace and a folder with those of its `sh` blocks that follow
the comment `<!-- run -->`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
DOCUMENTED_BROKER = "localhost:9092"
_FENCE = re.compile(r"^(<!-- run -->\s*)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Example(NamedTuple):
    language: str
    line: int
    code: str


def examples_in(text: str) -> list[Example]:
    return [
        Example(match[2], text.count("\n", 0, match.start(3)), match[3])
        for match in _FENCE.finditer(text)
        if match[2] == "python" or (match[2] == "sh" and match[1])
    ]


def needs_kafka(examples: list[Example]) -> bool:
    return any(DOCUMENTED_BROKER in example.code for example in examples)


def run_examples(page: str, examples: list[Example], address: str) -> None:
    namespace = {"__name__": "__main__"}
    for language, line, code in examples:
        code = "\n" * line + code.replace(DOCUMENTED_BROKER, address)
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            subprocess.run(["bash", "-euo", "pipefail", "-c", code, page], check=True)


def pages():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        if examples := examples_in(page.read_text(encoding="utf-8")):
            marks = [pytest.mark.kafka] if needs_kafka(examples) else []
            yield pytest.param(str(page), examples, id=page.name, marks=marks)


@pytest.mark.parametrize(("page", "examples"), list(pages()))
def test_examples_run(page, examples, request, tmp_path, monkeypatch):
    address = request.getfixturevalue("brokers") if needs_kafka(examples) else ""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    run_examples(page, examples, address)


def test_only_marked_shell_blocks_run_and_a_failure_shows():
    text = "```sh\nexit 1\n```\n\n<!-- run -->\n```sh\nexit 3\n```\n"
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run_examples("page.md", examples_in(text), "")
    assert failure.value.returncode == 3
