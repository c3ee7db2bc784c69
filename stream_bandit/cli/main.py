"""The `stream-bandit` program: its commands, and how a failure becomes an exit code."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from inspect import getdoc
from typing import Annotated, NoReturn

import typer

from stream_bandit.cli.control import CONTROL_COMMANDS
from stream_bandit.cli.dead_letters import dead_letters
from stream_bandit.cli.demo import demo
from stream_bandit.cli.evaluate import evaluate
from stream_bandit.cli.experiment import experiment
from stream_bandit.cli.fit import fit
from stream_bandit.cli.help import SectionedCommand, SectionedProgram
from stream_bandit.cli.inspect import inspect
from stream_bandit.cli.options import Command
from stream_bandit.cli.output import log_to_stderr, print_error
from stream_bandit.cli.replay import replay
from stream_bandit.cli.run import run
from stream_bandit.cli.send import send
from stream_bandit.cli.serve import serve
from stream_bandit.cli.simulate import simulate
from stream_bandit.cli.status import status
from stream_bandit.cli.topics import topics
from stream_bandit.errors import InputError, OperationError

PROGRAM = "stream-bandit"
_SECTIONS: dict[str, Sequence[Command]] = {
    "Learn from a history": (fit, replay, evaluate, inspect),
    "Run on Kafka": (run, serve, status, send, dead_letters, topics),
    "Control what clients choose from": CONTROL_COMMANDS,
    "Try it without data": (demo, simulate, experiment),
}
COMMANDS = [command for commands in _SECTIONS.values() for command in commands]
_BAD_PATHS = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:
        arguments = sys.argv[1:]
        _tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    log_to_stderr()
    try:
        sys.exit(build_app()(arguments or ["--help"], PROGRAM, standalone_mode=False) or 0)
    except typer.TyperException as error:
        names = [_name_of(command) for command in COMMANDS]
        helped = f"{PROGRAM} {arguments[0]}" if arguments[0] in names else PROGRAM
        _fail(f"{error.format_message().rstrip('.')}; see {helped} --help", 2)
    except InputError as error:
        _fail(str(error), 2)
    except OperationError as error:
        _fail(str(error), 1)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _fail(message, 2 if error.filename or isinstance(error, _BAD_PATHS) else 1)
    except MemoryError:
        _fail("out of memory", 1)


def _tune_process() -> None:
    """Only where the process is the command's own."""
    # Imports make few cycles but many objects, which would be searched again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _fail(message: str, status: int) -> NoReturn:
    print_error(message)
    sys.exit(status)


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=SectionedProgram,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print local variables, secrets among them
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(help=_help_of(_program))(_program)
    for section, commands in _SECTIONS.items():
        for command in commands:
            text = _help_of(command)
            app.command(
                _name_of(command),
                cls=SectionedCommand,
                help=text,
                short_help=text.partition("\n\n")[0],
                rich_help_panel=section,
            )(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
        raise typer.Exit


def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A contextual bandit for Kafka: it joins impressions with delayed rewards, and learns.

    Examples:
      stream-bandit demo
      stream-bandit fit clicks.csv --out shop.policy
      stream-bandit run --help
    """


def _name_of(command: Command) -> str:
    return command.__name__.replace("_", "-")


def _help_of(command: Command) -> str:
    """Return the docstring, with its examples marked so that they are not wrapped."""
    paragraphs = (getdoc(command) or "").split("\n\n")
    return "\n\n".join(f"\b\n{text}" if f"{PROGRAM} " in text else text for text in paragraphs)
