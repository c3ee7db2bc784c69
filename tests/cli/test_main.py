import shlex
import subprocess
import sys

import pytest

from stream_bandit.cli.main import COMMANDS, load_command
from stream_bandit.cli.output import print_result
from tests.support.cli import run_cli


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("action,reward\na,1\n")
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fitt", "fitt"),
        ("fit", "LOG"),
        ("fit log.csv --dealy 1", "--delay"),
        ("fit log.csv --delay soon", '--delay is "soon"'),
        ("fit absent.csv", "absent.csv does not exist"),
        ("fit log.csv --out absent/p", "absent is not a folder"),
        ("fit log.csv --config absent.toml", "absent.toml"),
        ("fit log.csv --config log.csv", "not valid TOML"),
        ("inspect", "give a policy file"),
        ("inspect absent.policy", "absent.policy"),
        ("inspect log.csv", "log.csv"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(arguments, cause):
    status, out, err = run_cli(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_a_flag_overrides_a_variable_which_overrides_the_file(folder, monkeypatch):
    def optimism(*flags):
        return run_cli("fit", "log.csv", "--config", "c.toml", "--json", *flags).json()["optimism"]

    (folder / "c.toml").write_text('delay = 0\ndefault-reward = 1\nwindow = "1m"\n')
    assert optimism() == 1
    monkeypatch.setenv("STREAM_BANDIT_DELAY", "inf")
    assert optimism() == -1
    assert optimism("--delay", "0") == 1


def test_an_error_names_the_key_or_the_variable(folder, monkeypatch):
    (folder / "c.toml").write_text("flor = 2\n")
    assert "did you mean floor?" in run_cli("fit", "log.csv", "--config", "c.toml").err
    (folder / "c.toml").write_text("floor = 2\n")
    assert "c.toml: floor is 2" in run_cli("fit", "log.csv", "--config", "c.toml").err
    monkeypatch.setenv("STREAM_BANDIT_HALF_LIFE", "long")
    assert 'STREAM_BANDIT_HALF_LIFE is "long"' in run_cli("fit", "log.csv").err


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_examples_that_parse(name):
    examples = run_cli(name, "--help").out.partition("Example")[2].partition("\n\n")[0]
    command = load_command(name)
    _, *lines = examples.split(f"stream-bandit {name}")
    assert lines
    for line in lines:
        command.make_context(name, shlex.split(line))


def test_help_puts_a_commands_own_options_before_its_settings():
    text = run_cli("fit", "--help").out.partition("\nOptions:")[2]
    marks = ["--out", "--config", "\nJoin settings:", "--window", "\nBandit settings:", "--floor"]
    assert sorted(marks, key=text.index) == marks


def test_serving_a_file_sets_the_brokers_of_the_settings_file_aside(folder):
    (folder / "c.toml").write_text('brokers = "unused.invalid:1"\nport = 0\n')
    serve = "serve", "--config", "c.toml", "--policy", "absent.policy"
    assert "absent.policy" in run_cli(*serve).err
    assert "give either" in run_cli(*serve, "--brokers", "unused.invalid:1").err


def test_an_interrupt_is_exit_130_without_a_traceback(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("stream_bandit.pipeline.training.logs.fit", interrupt)
    status, out, err = run_cli("fit", "log.csv")
    assert (status, out) == (130, "")
    assert "Traceback" not in err


def test_a_version_is_printed_as_it_is_typed(capsys):
    print_result({"pinned": 1_000_000_012, "examples": 1200, "held": None}, as_json=False)
    assert capsys.readouterr().out.split()[1::2] == ["1000000012", "1,200", "none"]


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "stream_bandit.cli", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "scipy", "pyarrow", "kafka", "rich"}


def test_json_is_strict(capsys):
    print_result({"bounds": (float("-inf"), float("nan"), 1.5)}, as_json=True)
    assert capsys.readouterr().out == '{"bounds": [null, null, 1.5]}\n'
