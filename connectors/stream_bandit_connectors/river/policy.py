"""The bandit as a contextual policy of `river.bandit`."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from river.bandit.base import ArmID, Context, ContextualPolicy

import stream_bandit


class BanditPolicy(ContextualPolicy):
    """`settings` are the keywords of `Bandit`, and `bandit` is what has been learned.

    >>> policy = BanditPolicy(floor=0)
    >>> for _ in range(20):
    ...     policy.update("boots", {"device": "ios"}, 1)
    ...     policy.update("coat", {"device": "ios"}, 0)
    >>> policy.pull(["boots", "coat"], {"device": "ios"})
    'boots'
    """

    def __init__(self, burn_in: int = 0, **settings: Any) -> None:
        super().__init__(burn_in=burn_in)
        self.settings = settings  # `clone` reads them under this name
        self.bandit = stream_bandit.Bandit(**settings)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> BanditPolicy:
        """River's own would trip over a tuple of actions, and over the bandit's lock."""
        twin = type(self)(**self._get_params() | (new_params or {}))
        if include_attributes:
            settings, twin.bandit = twin.bandit.settings, self.bandit.copy()
            twin.bandit.reconfigure(settings)
            twin._rewards, twin._counts, twin._n = deepcopy((self._rewards, self._counts, self._n))
        return twin

    def update(self, arm_id: ArmID, context: Context | None, *reward: Any, **named: Any) -> None:
        """Keywords, such as `weight` and `time`, are those of `Bandit.learn`."""
        self.bandit.learn({} if context is None else context, arm_id, *reward, **named)
        super().update(arm_id, context, reward[0] if reward else named["reward"])

    def _pull(self, arm_ids: Sequence[ArmID], context: Context | None = None) -> ArmID:
        action = self.bandit.choose({} if context is None else context, list(arm_ids)).action
        # To the bandit 7 and "7" are one, but River compares the arm with its own.
        return action if action in arm_ids else next(a for a in arm_ids if str(a) == str(action))
