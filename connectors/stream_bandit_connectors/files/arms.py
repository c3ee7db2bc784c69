"""The columns of a split test, whose names other logs use for things of their own."""

from typing import Any

import numpy as np

from stream_bandit.events.details import hash_unit
from stream_bandit.telemetry.arms import parse_arm
from stream_bandit_connectors.files import columns
from stream_bandit_connectors.files.block import Block

SPLIT_ROLES = ("unit", "arm", "share")


def mistaken_split_roles(block: Block, roles: dict[str, str]) -> list[str]:
    """All three together make a test. Beside a context, as clients log, a unit may be alone."""
    found = [role for role in SPLIT_ROLES if role in roles]
    if len(found) == len(SPLIT_ROLES) and roles["arm"] in block.names():
        labels = columns.read_optional_ids(block, roles["arm"], {}).values
        if all(each is None or parse_arm(each)[0] >= 0 for each in labels):
            return []
    return [role for role in found if role != "unit" or "context" not in block.names()]


def read_split_column(block: Block, role: str, name: str) -> Any:
    """As in a stream, a cell that makes no sense counts as absent and costs no example."""
    if role == "share":
        return columns.read_propensities(block, name, {})
    ids = columns.read_optional_ids(block, name, {})
    return (
        np.array(list(map(hash_unit, ids.values)), np.uint64)[ids.codes] if role == "unit" else ids
    )
