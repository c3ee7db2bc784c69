"""Help in sections, so that a command's own options are not lost among its settings."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup


class SectionedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, options = [], []
        for each in list[Any](self.get_params(ctx)):
            usage, text = each.get_help_record(ctx)
            if each.param_type_name == "argument":  # its usage would show a Python type
                arguments.append(("Arguments", (each.metavar, text)))
            else:
                options.append((each.rich_help_panel or "Options", (usage, text)))
        _write_sections(formatter, arguments + options)


class SectionedProgram(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        entries = ((c.rich_help_panel, (name, c.short_help)) for name, c in commands.items())
        _write_sections(formatter, entries)


def _write_sections(formatter: Any, entries: Iterable[tuple[str, Any]]) -> None:
    sections: dict[str, list[Any]] = {}
    for title, row in entries:
        sections.setdefault(title, []).append(row)
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(rows)
