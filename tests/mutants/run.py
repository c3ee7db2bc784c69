"""Try each mutant in a forked process, on the tests that reach its line, until one of them fails.

mutmut and Cosmic Ray cannot do this for kernels without compiling them again for each mutant.
"""

import argparse
import gc
import os
import signal
import sys
import time
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from tests.mutants.interpreting import interpret
from tests.mutants.making import Mutant, mutants_of

PARTS = tomllib.loads(Path(__file__).with_name("parts.toml").read_text())
EXPLAINED = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())
RESULTS = Path("results") / "mutants"
_PYTEST = ["-qq", "--assert=plain", "--capture=sys", "--timeout=0", "-m", "not kafka"]
_FAILED, _BROKEN = 3, 1  # exit codes; the second is that of an uncaught exception
_FORK = get_context("fork")


class Trial:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, part: str, only_survivors: bool) -> None:
        self.part, self.only_survivors = part, only_survivors
        self.modules = [import_module(f"stream_bandit.{name}") for name in PARTS[part]["modules"]]
        self.reaching = defaultdict(set)  # the tests, by file and line
        self.seconds, self.kills = {}, Counter()
        self.running = _FORK.RawValue("i")  # in a forked process, the place of its current test
        self.forked = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            raise session.Interrupted("the tests cannot be collected")
        interpret(self.modules)
        for test in session.items:
            self._trace(test)
        gc.freeze()
        if _in_fork(self._run, session.items):
            pytest.exit(f"{session.items[self.running.value].nodeid} fails when it is run again", 2)
        mutants = [mutant for module in self.modules for mutant in mutants_of(module)]
        record, made = RESULTS / f"{self.part}.txt", len(mutants)
        if self.only_survivors:
            last = record.read_text().splitlines()
            mutants = [mutant for mutant in mutants if mutant.name in last]
        explained = EXPLAINED.get(self.part, {})
        verdicts = {name: verdict for verdict, names in explained.items() for name in names}
        survivors = []
        for mutant in filter(self._survives, mutants):
            survivors.append(mutant.name)
            if mutant.name not in verdicts:
                print(f"{mutant.module.__name__}:{mutant.node.lineno} {mutant.name}", flush=True)
        RESULTS.mkdir(parents=True, exist_ok=True)
        record.write_text("\n".join(survivors))
        counts = {"made": made, "killed": made - len(survivors)}
        counts |= Counter(verdicts.get(name, "unexplained") for name in survivors)
        print(f"{self.part}: " + ", ".join(f"{count} {what}" for what, count in counts.items()))
        session.testsfailed = counts.get("unexplained", 0)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo) -> None:
        if self.forked and call.excinfo:
            os._exit(_FAILED)  # a report would take longer than the test

    def _trace(self, test: pytest.Item) -> None:
        files, lines = {module.__file__ for module in self.modules}, set()

        def note(frame, *_):
            if frame.f_code.co_filename not in files:
                return None
            lines.add((frame.f_code.co_filename, frame.f_lineno))
            return note

        start = time.process_time()
        sys.settrace(note)
        reports = runtestprotocol(test, log=False)
        sys.settrace(None)
        self.seconds[test] = time.process_time() - start
        for report in reports:
            if report.failed:
                pytest.exit(f"{test.nodeid} fails without a mutant\n{report.longreprtext}", 2)
        for line in lines:
            self.reaching[line].add(test)

    def _survives(self, mutant: Mutant) -> bool:
        tests = sorted(
            self.reaching[mutant.module.__file__, mutant.node.lineno],
            key=lambda test: self.seconds[test] / (1 + 9 * self.kills[mutant.function, test]),
        )
        status = _in_fork(self._run, tests, mutant)
        if status == _BROKEN:
            pytest.exit(f"cannot make the mutant {mutant.name}", 2)
        if status:
            self.kills[mutant.function, tests[self.running.value]] += 1
        return not status

    def _run(self, tests: list[pytest.Item], mutant: Mutant | None = None) -> None:
        self.forked = True
        if mutant:
            mutant.apply()
        for self.running.value, test in enumerate(tests):
            # An endless loop is a kill. The time is the processor's, so a busy machine makes none.
            signal.setitimer(signal.ITIMER_PROF, 1 + 3 * self.seconds[test])
            runtestprotocol(test, log=False)


def _in_fork(function: Callable[..., None], *arguments: object) -> int:
    process = _FORK.Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def _try_part(part: str, only_survivors: bool) -> None:
    arguments = [*_PYTEST, *PARTS[part]["tests"], "-k", PARTS[part].get("keywords", "")]
    sys.exit(pytest.main(arguments, [Trial(part, only_survivors)]))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/mutate")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help="default: all")
    parser.add_argument("--survivors", action="store_true", help="only those of the last run")
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"there is no part {part!r}; choose among {', '.join(PARTS)}")
        if arguments.survivors and not (RESULTS / f"{part}.txt").exists():
            parser.error(f"{part} has not been run yet, so leave out --survivors")
    return max(abs(_in_fork(_try_part, part, arguments.survivors)) for part in arguments.parts)


if __name__ == "__main__":
    sys.exit(main())
