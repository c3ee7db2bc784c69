import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_bandit

# Permissions do not stop root, so the refusal comes from a hook on the calls that write.
READ_ONLY = """
import errno, os, sys
def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        if not str(arguments[0]).startswith({writable!r}):
            raise OSError(errno.EROFS, "Read-only file system")
sys.addaudithook(refuse)
"""


@pytest.fixture
def run(tmp_path):
    """Call a kernel in a new process. Return its answer, and what the process said."""
    package = tmp_path / "stream_bandit"
    package.mkdir()
    shutil.copy(Path(stream_bandit.__file__).with_name("compiled.py"), package)
    (package / "__init__.py").touch()
    (package / "user.py").write_text(
        "from stream_bandit.compiled import kernel\nfrom stream_bandit.constant import SIZE\n"
        "@kernel\ndef size():\n    return len([0] * SIZE)\n"
    )
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    environment = os.environ | home | {"NUMBA_CACHE_DIR": ""}

    def run(size, first=""):
        (package / "constant.py").write_text(f"SIZE = {size}\n")
        program = f"{first}\nimport stream_bandit.user as u; print(u.size())"
        done = subprocess.run(
            [sys.executable, "-B", "-c", program],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), "compiling" in done.stderr, "NUMBA_CACHE_DIR" in done.stderr

    return run


def test_cached_machine_code_follows_a_change_in_another_file(run):
    assert [run(1), run(1), run(2)] == [(1, True, False), (1, False, False), (2, True, False)]


def test_a_new_kernel_can_call_a_cached_one(run):
    first = (
        "import numba, stream_bandit.user as u; size = u.size; size()\n"
        "assert numba.njit(lambda: size() + 1)() == 4"
    )
    assert [run(3), run(3, first)] == [(3, True, False), (3, False, False)]


def test_a_read_only_install_keeps_its_machine_code_in_the_home_folder(run, tmp_path):
    first = READ_ONLY.format(writable=str(tmp_path / "home"))
    assert [run(1, first), run(1, first)] == [(1, True, False), (1, False, False)]


def test_with_nowhere_to_write_it_compiles_and_says_how_to_keep_the_result(run):
    assert run(1, READ_ONLY.format(writable=())) == (1, True, True)


def test_machine_code_from_before_an_install_became_read_only_is_used(run):
    run(1)
    assert run(1, READ_ONLY.format(writable=())) == (1, False, False)


def test_cached_code_loads_without_the_compiler_and_still_raises_its_errors(run, tmp_path):
    (tmp_path / "stream_bandit" / "user.py").write_text(
        """
import sys
import numpy as np
from stream_bandit.compiled import kernel

@kernel
def fill(count):
    cells = np.zeros(3)
    cells[:] = np.cumsum(np.ones(count))

def size():
    try:
        fill(2)
    except ValueError as error:
        assert "cannot assign slice" in str(error)
        return len({"numba.np.arraymath", "scipy.linalg"} & set(sys.modules))
"""
    )
    assert [run(1), run(1)] == [(2, True, False), (0, False, False)]
