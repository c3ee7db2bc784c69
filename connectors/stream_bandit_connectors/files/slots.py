"""Whether columns with the usual names really tell a slot's place on a page."""

import numpy as np

from stream_bandit.settings.columns import ColumnSettings
from stream_bandit_connectors.files import columns
from stream_bandit_connectors.files.arms import mistaken_split_roles
from stream_bandit_connectors.files.block import SAMPLE_CELLS, Block, Reasons
from stream_bandit_connectors.files.looks import unfit_look

SLOT_ROLES = ("page", "shelf", "row", "position")


def mistaken_roles(block: Block, roles: dict[str, str], settings: ColumnSettings) -> list[str]:
    """The roles, found by name alone, whose columns mean something else."""
    found = {role: roles[role] for role in SLOT_ROLES if roles.get(role) in block.names()}
    guessed = [role for role in found if not getattr(settings, role)]
    mistaken: list[str] = [
        role
        for role in ("row", "position")
        if role in guessed and not _holds_numbers(block, found[role])  # such as "top"
    ]
    if "row" in guessed and "row" not in mistaken:
        in_a_grid = "shelf" in found or "page" in found
        if not in_a_grid or unfit_look(block.sample(found["row"])) == "row numbers":
            mistaken.append("row")
    slot = [name for role, name in found.items() if role not in mistaken]
    if "page" in guessed and not (len(slot) > 1 and _tells_slots_apart(block, slot)):
        mistaken.append("page")  # such as "home": a feature
    return mistaken + mistaken_split_roles(block, roles)


def _holds_numbers(block: Block, name: str) -> bool:
    invalid: Reasons = {}
    columns.read_positions(block, name, invalid)
    return 2 * len(invalid) <= len(block)


def _tells_slots_apart(block: Block, names: list[str]) -> bool:
    """A page shows each of its slots once. The first name is the page's."""
    cells = [block.column(name) for name in names]
    pages, *places = (each if block.is_json else each.to_pylist() for each in cells)
    rows = np.flatnonzero([page is not None for page in pages])[:SAMPLE_CELLS].tolist()
    slots = {repr([pages[row], *(each[row] for each in places)]) for row in rows}
    return len(slots) >= 0.9 * len(rows)
