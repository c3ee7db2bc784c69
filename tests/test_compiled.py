import shutil
import subprocess
import sys
from pathlib import Path

import stream_bandit


def test_cached_machine_code_follows_a_change_in_another_file(tmp_path):
    package = tmp_path / "stream_bandit"
    package.mkdir()
    shutil.copy(Path(stream_bandit.__file__).with_name("compiled.py"), package)
    (package / "__init__.py").touch()
    (package / "user.py").write_text(
        "from stream_bandit.compiled import kernel\nfrom stream_bandit.constant import SIZE\n"
        "@kernel\ndef size():\n    return SIZE\n"
    )
    program = "import logging; logging.basicConfig(level='INFO'); import stream_bandit.user as u"

    def run(size):
        (package / "constant.py").write_text(f"SIZE = {size}\n")
        command = [sys.executable, "-B", "-c", f"{program}; print(u.size())"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return int(done.stdout), "compiling" in done.stderr

    assert [run(1), run(1), run(2)] == [(1, True), (1, False), (2, True)]
