"""What the manual points to exists: pages, headings, source files, commands and flags."""

import re

import pytest

from tests.support.cli import run_cli
from tests.support.manual import PAGES, ROOT, prose_of, shell_commands

_SOURCES = [ROOT / "stream_bandit", ROOT / "connectors" / "stream_bandit_connectors"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


@each_page
def test_links_lead_to_files_and_headings(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `id` field\n[a](#the-id-field) [b](page.md#other) [c](gone.md)\n")
    assert list(broken_links(page)) == ["page.md#other", "gone.md"]


@each_page
def test_named_source_files_exist(page):
    named = re.findall(r"`((?:\w+/)+\w+\.py|scripts/[\w.-]+)[` ]", prose_of(page))
    paths = [path for path in named if "NAME" not in path]
    assert [p for p in paths if not any((top / p).exists() for top in [ROOT, *_SOURCES])] == []


@each_page
def test_commands_have_the_flags_that_examples_give_them(page):
    for program, *arguments in shell_commands(page):
        if program == "stream-bandit":
            outcome = run_cli(*arguments, "--help")
            assert outcome.status == 0, outcome.err
