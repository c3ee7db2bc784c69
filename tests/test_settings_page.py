"""The tables of docs/settings.md come from the declarations. Run this file to write them again."""

from pathlib import Path

from stream_bandit.cli.main import COMMANDS, load_command
from stream_bandit.cli.options import all_groups, flag_of, show_default, title_of
from stream_bandit.settings.declare import SWITCH

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
MARK = "<!-- The rest is written by: python tests/test_settings_page.py -->\n"


def row_of(setting):
    flag, default = flag_of(setting), show_default(setting.default)
    usage = f"`{flag} {setting.kind.metavar}`"
    if setting.kind is SWITCH:
        usage = f"`{flag}`, `--no-{flag[2:]}`"
    cells = [usage, f"`{default}`" if default else "", setting.help]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def section_of(group):
    users = [name for name in COMMANDS if group in load_command(name).setting_groups]
    names = ", ".join(f"`{name}`" for name in users)
    return (
        f"\n## {title_of(group)}\n\nFor {names}.\n\n"
        "| flag | default | meaning |\n|---|---|---|\n" + "".join(map(row_of, group.declared()))
    )


def written_page():
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return introduction + MARK + "".join(map(section_of, all_groups()))


def test_the_page_matches_the_declarations():
    assert PAGE.read_text(encoding="utf-8") == written_page(), __doc__


def test_no_two_groups_declare_one_name():
    names = [setting.name for group in all_groups() for setting in group.declared()]
    assert len(names) == len(set(names))


if __name__ == "__main__":
    PAGE.write_text(written_page(), encoding="utf-8")
