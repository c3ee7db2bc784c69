"""A bound on the memory that requests can take by offering candidates that the policy lacks."""

import weakref
from collections.abc import Callable, Iterable

from stream_bandit.bandit import Bandit
from stream_bandit.ids import Id
from stream_bandit.pipeline.clients.chooser import Chooser

MAX_NEWCOMERS = 10_000


class Newcomers:
    """A candidate joins the policy when first offered. When too many have, `renew` drops them.

    Nothing has been learned of them, so one that is offered again scores as before.
    """

    def __init__(self, chooser: Chooser, renew: Callable[[], None]) -> None:
        self._chooser, self._renew = chooser, renew
        self._policy = weakref.ref(chooser.policy)
        self._offered: set[Id] = set()
        self._known = 0  # the policy's own actions, as last counted

    def note(self, candidates: Iterable[Id]) -> None:
        """Call it before choosing among them."""
        if len(self._offered) > MAX_NEWCOMERS + self._known and self._is_current():
            self._renew()
            policy: Bandit = self._chooser.policy
            self._known = max(len(policy.totals()), len(policy.catalogue))
        if not self._is_current():
            self._policy, self._offered = weakref.ref(self._chooser.policy), set()
        self._offered.update(candidates)

    def _is_current(self) -> bool:
        return self._policy() is self._chooser.policy
