"""Give a command a flag, an environment variable and a TOML key for each declared setting."""

import functools
import importlib
import inspect
import os
import pkgutil
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import click

import stream_bandit.settings
from stream_bandit.cli.help import SectionedCommand, SectionedOption, help_of
from stream_bandit.cli.output import log_to_stderr
from stream_bandit.errors import InputError
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.declare import SWITCH, Group, Setting, refuse_unknown
from stream_bandit.settings.monitoring import LogSettings
from stream_bandit.settings.properties import PROPERTIES, refuse_visible_secrets

json_flag = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
)
log_or_topics = click.argument(
    "log",
    nargs=-1,
    help="Files, folders or globs with rewards, or - for stdin. Without any, the topics.",
)
_CONFIG = click.Option(
    ["--config"],
    type=Path,
    metavar="FILE",
    envvar="STREAM_BANDIT_CONFIG",
    show_envvar=True,
    help="A TOML file of settings. A flag overrides a variable, such as "
    "STREAM_BANDIT_HALF_LIFE, and a variable overrides the file.",
)

# For `as_command(..., BanditSettings, only=READS_A_POLICY)`.
READS_A_POLICY: Mapping[type[Group], set[str]] = {BanditSettings: {"transform"}}


class Command(SectionedCommand):
    setting_groups: tuple[type[Group], ...]


def flag_of(setting: Setting) -> str:
    return "--" + setting.name.replace("_", "-")


def variable_of(setting: Setting) -> str:
    return "STREAM_BANDIT_" + setting.name.upper()


def title_of(group: type[Group]) -> str:
    return f"{group.__name__.removesuffix('Settings')} settings"


def all_groups() -> list[type[Group]]:
    """Find every group that a module of `stream_bandit.settings` declares."""
    package = stream_bandit.settings
    modules = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    return [
        group
        for module in modules
        for _, group in inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
        if issubclass(group, Group) and Group in group.__bases__ and group.__module__ == module.name
    ]


def as_command(
    *groups: type[Group],
    shown_defaults: Mapping[str, str] | None = None,
    only: Mapping[type[Group], set[str]] | None = None,
    displaced: Mapping[str, str] | None = None,
    flags_only: Collection[str] = (),
) -> Callable[[Callable[..., None]], Command]:
    """Make a function a command, with the options of `groups` and of the log beside its own.

    Its parameter `settings` receives only the settings that were given, checked but not parsed.
    `shown_defaults` corrects the help where the command has a default of its own, and
    `only` names the settings of a group of which the command uses just a few.
    `displaced` gives, for a setting, the option that sets its variable and its key aside.
    `flags_only` names the settings that no variable or key may give.
    """
    groups = (LogSettings, *groups)
    declared = {
        setting.name: setting
        for group in groups
        for setting in group.declared()
        if setting.name in (only or {}).get(group, {setting.name})
    }
    titles = {each.name: title_of(group) for group in groups[1:] for each in group.declared()}
    defaults = {name: setting.default for name, setting in declared.items()}
    defaults.update(shown_defaults or {})

    def decorate(function: Callable[..., None]) -> Command:
        @functools.wraps(function)
        def call(*, config: Path | None, **given: Any) -> None:
            arguments = {name: list(v) if type(v) is tuple else v for name, v in given.items()}
            from_file = _read_config(config) if config else {}
            settings = {}
            for name, setting in declared.items():
                flagged = arguments.pop(name)
                is_displaced = arguments.get((displaced or {}).get(name, ""))
                if flagged is None and (is_displaced or name in flags_only):
                    continue
                value = _resolve(setting, flagged, from_file, config)
                if name == "log_format":  # the first, so that it holds for the others' errors
                    log_to_stderr(LogSettings(log_format=value or setting.default))
                elif value is not None:
                    settings[name] = value
            if "transform" in settings:  # before any policy is read
                importlib.import_module("stream_bandit.features.steps").allow(settings["transform"])
            function(**arguments, **({"settings": settings} if len(groups) > 1 else {}))

        made = click.command(cls=Command, help=help_of(function))(call)
        made.params += [_option(each, defaults[n], titles.get(n)) for n, each in declared.items()]
        made.params.append(_CONFIG)
        made.setting_groups = groups
        return made

    return decorate


def _option(setting: Setting, default: object, section: str | None) -> click.Option:
    flag, shown = flag_of(setting), show_default(default)
    text = f"{setting.help} [default: {shown}]" if shown else setting.help
    if setting.kind is SWITCH:
        return SectionedOption(section, f"{flag}/--no-{flag[2:]}", help=text, default=None)
    kind = setting.kind
    return SectionedOption(section, flag, help=text, metavar=kind.metavar, multiple=kind.repeatable)


def show_default(default: object) -> str:
    """Write a default as a user would type it; empty if there is none."""
    if isinstance(default, bool):
        return str(default).lower()
    return str(default) if default or default == 0 else ""


def _resolve(
    setting: Setting, flagged: Any, from_file: Mapping[str, Any], config: Path | None
) -> Any:
    """Return the value of the strongest source that has one, which an error then names."""
    sources = {
        flag_of(setting): None if flagged == [] else flagged,
        variable_of(setting): os.environ.get(variable_of(setting)) or None,
        f"{config}: {setting.name}": from_file.get(setting.name),
    }
    for source, value in sources.items():
        if value is not None:
            try:
                parsed = setting.kind.parse(value)
                if setting.kind is PROPERTIES and value is flagged:
                    refuse_visible_secrets(parsed)
            except InputError as error:
                raise InputError(f"{source} {error}") from None
            return value
    return None


def _read_config(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    settings = {key.replace("-", "_"): value for key, value in table.items()}
    if len(settings) < len(table):
        raise InputError(f"{path} has a setting twice, once with - and once with _")
    try:
        refuse_unknown(settings, *all_groups())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return settings


def check_output(out: Path, *inputs: Path, flag: str = "--out") -> None:
    """Refuse before the work, not after it, a place where the result cannot or must not go."""
    if out.is_dir():
        raise InputError(f"{flag} is the folder {out}, expected a file")
    if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise InputError(
            f"{flag} is {out}, but {out.parent} is not a folder that can be written to"
        )
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{flag} is {out}, which would overwrite the input")
