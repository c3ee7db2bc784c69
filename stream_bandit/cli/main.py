"""The `stream-bandit` program: its commands, and how a failure becomes an exit code."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from stream_bandit.cli.heap import reuse_heap
from stream_bandit.cli.help import PROGRAM, SectionedProgram
from stream_bandit.cli.options import Command
from stream_bandit.cli.output import log_to_stderr, print_error
from stream_bandit.errors import InputError, OperationError

_CONTROL = (
    "versions", "pin", "rollback", "unpin", "add", "retire", "compare", "promote", "demote", "split"
)  # fmt: skip
_SECTIONS = {
    "Learn from a history": ("fit", "replay", "evaluate", "inspect"),
    "Run on Kafka": ("run", "serve", "status", "send", "dead-letters", "topics"),
    "Control what clients choose from": _CONTROL,
    "Try it without data": ("demo", "simulate", "experiment"),
}
#: The name of each command, and its section of the help.
COMMANDS = {name: section for section, names in _SECTIONS.items() for name in names}
_ABOUT = """A contextual bandit for Kafka: it joins impressions with delayed rewards, and learns.

\b
Examples:
  stream-bandit demo
  stream-bandit fit clicks.csv --out shop.policy
  stream-bandit run --help
"""
_INTERRUPTED = 130
_BAD_PATHS = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:
        arguments = sys.argv[1:]
        _tune_process(arguments[0] if arguments else "")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    log_to_stderr()
    named = [name for name in arguments[:1] if name in COMMANDS]
    try:
        program = _program(named or list(COMMANDS))
        sys.exit(program(arguments or ["--help"], PROGRAM, standalone_mode=False) or 0)
    except click.ClickException as error:
        helped = " ".join([PROGRAM, *named])
        _fail(f"{error.format_message().rstrip('.')}; see {helped} --help", 2)
    except click.Abort as error:
        if not isinstance(error.__cause__, KeyboardInterrupt):
            raise
        sys.exit(_INTERRUPTED)
    except InputError as error:
        _fail(str(error), 2)
    except OperationError as error:
        _fail(str(error), 1)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _fail(message, 2 if error.filename or isinstance(error, _BAD_PATHS) else 1)
    except MemoryError:
        _fail("out of memory", 1)


def _tune_process(command: str) -> None:
    """Only where the process is the command's own."""
    reads_history = command in ("fit", "replay")
    # Imports make few cycles but many objects, which would be searched again and again.
    gc.set_threshold(500_000 if reads_history else 100_000)
    atexit.register(gc.freeze)
    if reads_history:
        # Arrow's own pool is quicker, but the events that wait for the join cannot reuse it.
        reuse_heap(with_arrow=command == "replay")
        # A thread that is back from Arrow or a kernel would wait 5 ms for the interpreter.
        sys.setswitchinterval(0.0005)


def _fail(message: str, status: int) -> NoReturn:
    print_error(message)
    sys.exit(status)


def load_command(name: str) -> Command:
    function = name.replace("-", "_")
    module = import_module(f"stream_bandit.cli.{'control' if name in _CONTROL else function}")
    command: Command = getattr(module, function)
    return command


def _program(names: Sequence[str]) -> SectionedProgram:
    """With only these commands, since loading all of them would slow each one's start."""
    program = SectionedProgram(
        PROGRAM,
        list(map(load_command, names)),
        help=_ABOUT,
        context_settings={
            "help_option_names": ["-h", "--help"],
            "max_content_width": 100,
            "show_default": True,
        },
    )
    program.sections = COMMANDS
    version = click.version_option(package_name=PROGRAM, message="%(prog)s %(version)s")
    return version(program)
