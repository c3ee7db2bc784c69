"""Open Bandit Pipeline's estimators, without the rest of it."""

import sys
from types import ModuleType
from unittest.mock import MagicMock


def import_obp() -> ModuleType:
    # obp imports its learners and their PyTorch along with its estimators, which use neither.
    for name in ("obp.policy", "obp.dataset", "obp.simulator"):
        sys.modules.setdefault(name, MagicMock())
    sys.modules.setdefault("torch", MagicMock(Tensor=type("Tensor", (), {})))
    from obp import ope

    return ope
