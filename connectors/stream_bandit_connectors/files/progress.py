"""A progress bar, shown only to someone at a terminal."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Give a function that takes the bytes done so far."""
    terminal = sys.stderr
    if not (terminal and terminal.isatty()):
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=Console(file=terminal),
        transient=True,
        redirect_stdout=False,
    )
    handlers = [
        handler
        for name in ("stream_bandit", "stream_bandit_connectors", None)
        for handler in logging.getLogger(name).handlers
        if isinstance(handler, logging.StreamHandler) and handler.stream is terminal
    ]
    task = bar.add_task("".join(filter(str.isprintable, title))[-40:], total=total_bytes)
    with bar:
        # Meanwhile `sys.stderr` is one that writes above the bar.
        for handler in handlers:
            handler.setStream(sys.stderr)
        try:
            yield lambda done: bar.update(task, completed=done)
        finally:
            for handler in handlers:
                handler.setStream(terminal)
