"""What `fit` and `replay` say of the policy that they made."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_bandit import Bandit

_SHOWN = ("examples", "actions", "features", "reward_sum", "optimism", "dropped_fields")


def learned_by(bandit: Bandit) -> dict[str, Any]:
    summary = bandit.summary()
    return {name: getattr(summary, name) for name in _SHOWN}
