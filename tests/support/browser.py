"""Pages in a real Chromium."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from playwright.sync_api import Page, sync_playwright

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


class Visit(NamedTuple):
    page: Page
    requests: list[str]  # every address that the page asked for, its own first
    problems: list[str]  # script errors, dialogs, and errors on the console


@contextmanager
def visit(url: str, width: int = 1200) -> Iterator[Visit]:
    """Without Chromium the test skips, unless it runs in CI."""
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        if os.environ.get("CI") == "true":
            pytest.fail("the browser tests need chromium, and CI may not skip them", pytrace=False)
        pytest.skip("the browser tests need chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        page = browser.new_page(viewport={"width": width, "height": 900})
        requests, problems = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.goto(url)
        yield Visit(page, requests, problems)
        browser.close()
