"""Help in sections, so that a command's own options are not lost among its settings."""

from collections.abc import Callable, Iterable, Mapping
from inspect import getdoc
from typing import Any

import click

PROGRAM = "stream-bandit"


class SectionedOption(click.Option):
    def __init__(self, section: str | None, flag: str, **attributes: Any) -> None:
        super().__init__([flag], **attributes)
        self.section = section


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        rows = (
            (getattr(each, "section", None) or "Options", each.get_help_record(ctx))
            for each in options
        )
        _write_sections(formatter, rows)


class SectionedProgram(click.Group):
    #: The title that each command stands under.
    sections: Mapping[str, str]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = (
            (self.sections[name], (name, (command.help or "").partition("\n\n")[0]))
            for name, command in self.commands.items()
        )
        _write_sections(formatter, rows)


def help_of(function: Callable[..., None]) -> str:
    """Return the docstring, with its examples marked so that they are not wrapped."""
    paragraphs = (getdoc(function) or "").split("\n\n")
    return "\n\n".join(f"\b\n{text}" if f"{PROGRAM} " in text else text for text in paragraphs)


def _write_sections(formatter: click.HelpFormatter, entries: Iterable[tuple[str, Any]]) -> None:
    sections: dict[str, list[Any]] = {}
    for title, row in entries:
        sections.setdefault(title, []).append(row)
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(rows)
