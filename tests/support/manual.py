"""The pages of the manual, and their parts."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
_FENCE = re.compile(r"^(<!-- run -->\s*)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose_of(page):
    return _FENCE.sub("", page.read_text(encoding="utf-8"))


def shell_commands(page):
    """The words of each command in the `sh` blocks that tests/test_docs.py does not run."""
    for marked, language, code in _FENCE.findall(page.read_text(encoding="utf-8")):
        if language == "sh" and not marked:
            for line in code.replace("\\\n", "").splitlines():
                if words := shlex.split(line, comments=True):
                    yield words
