"""Coverage-guided fuzzing of one target: `python -m tests.fuzz.guided TARGET [libFuzzer flags]`."""

import logging
import random
import sys
import tempfile
from pathlib import Path


def main():
    import atheris

    # numba cannot compile instrumented bytecode, so the modules with kernels are left out.
    kernels = [
        f"stream_bandit.{package}.{path.stem}"
        for package in ("model", "policy", "join")
        for path in Path("stream_bandit", package).glob("*.py")
    ]
    with atheris.instrument_imports(include=["stream_bandit"], exclude=kernels):
        from tests.fuzz.mutation import swap_value
        from tests.fuzz.targets import TARGETS

    def mutate(data, longest, seed):
        if seed % 2:
            return atheris.Mutate(data, longest)
        return swap_value(data, random.Random(seed))[:longest]

    logging.disable()
    target = TARGETS[sys.argv[1]]
    corpus = tempfile.mkdtemp()
    for number, seed in enumerate(target.seeds()):
        target.run(seed)  # compiles the kernels before the clock starts
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], *sys.argv[2:], corpus], target.run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
