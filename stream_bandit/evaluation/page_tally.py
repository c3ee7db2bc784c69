"""What a log of slots adds to an evaluation: each slot's value, and the whole page's."""

from math import sqrt

import numpy as np

from stream_bandit.evaluation import estimators
from stream_bandit.evaluation.intervals import Span, Z, allowing_for
from stream_bandit.evaluation.result import Estimate, PageValue, SlotValue
from stream_bandit.evaluation.scored import Scored
from stream_bandit.evaluation.slots import LAST_PLACE, sums_by
from stream_bandit.evaluation.sums import Sums
from stream_bandit.model.layout import Floats

# The pseudo-inverse is given if the pages are worth this many evenly drawn ones, or nearly all are
# such, and if their weights average 1 to within this much.
_LEAST_PAGES, _NEARLY_ALL, _MOST_EXCESS = 100, 0.9, 0.1


class PageTally:
    def __init__(self, cap: float, origin: tuple[float, float]) -> None:
        self._cap, self._origin = cap, origin
        self._slots: dict[int, Sums] = {}
        self._pages, self._borrowed = 0.0, 0.0
        self._evening = np.zeros(3)  # Σ k, Σ k·v and Σ k·v², where v makes a page an even one
        # Of each page's slots n and reward R, with u = W − 1 for the pseudo-inverse weight W.
        self._totals, self._products = np.zeros(4), np.zeros((4, 4))  # n, R, u·n, u·R

    def add(self, scored: Scored, k: Floats, w: Floats) -> None:
        if scored.places is not None:
            order = np.argsort(scored.places, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(scored.places[order])) + 1):
                if k[rows].any():
                    sums = self._slots.setdefault(int(scored.places[rows[0]]), Sums(self._cap))
                    sums.add(scored.take(rows), k[rows], w[rows])
        if (pages := scored.pages) is None:
            return
        counts = k[pages[:-1]]
        self._pages += float(counts.sum())
        if scored.borrowed is not None:
            self._borrowed += float(k @ scored.borrowed)
        if scored.evening is None or scored.page_weights is None:
            return
        self._evening += [counts @ scored.evening**power for power in range(3)]
        plain = sums_by(pages, np.array([k, k * scored.rewards]))
        terms = np.vstack([plain, plain * (scored.evening * scored.page_weights - 1)])
        self._totals += terms.sum(axis=1)
        self._products += terms @ terms.T

    def slots(self, span: Span) -> list[SlotValue]:
        found = []
        for place, sums in sorted(self._slots.items()):
            sums.lowest, sums.highest = span
            logged = estimators.logged_value(sums)
            ncis = estimators.weighted(sums, logged).estimates["ncis"]
            row, position = np.add(divmod(place, LAST_PLACE + 1), self._origin).tolist()
            found.append(SlotValue(row, position, sums.count, logged, ncis))
        return found

    def estimates(
        self, slots: list[SlotValue], whole: Sums, snips: Estimate
    ) -> dict[str, Estimate]:
        found = {}
        if slots:
            total = sum(slot.impressions * slot.policy.value for slot in slots)
            found["slot_ncis"] = snips.at(total / whole.count)
        if self._is_even_enough():
            value, unknown = self._pseudo_inverse(), estimators.unsupported_share(whole)
            found["pseudo_inverse"] = allowing_for(unknown, value, value.value, whole.span)
        return found

    def page(self, whole: Sums, policy: Estimate, logged: Estimate) -> PageValue | None:
        if not self._pages:
            return None
        size = whole.count / self._pages
        return PageValue(self._pages, size, logged.times(size), policy.times(size))

    def caveats(self, whole: Sums) -> list[str]:
        found = []
        if (share := self._borrowed / whole.count) >= 0.001:
            found.append(
                f"For {share:.1%} of the policy's choices, the logger had put that item earlier in "
                "the list. Its reward there stands in, scaled by the two slots' attention; the "
                "intervals do not include the error of that scale."
            )
        if self._evening[0] and not self._is_even_enough():
            found.append(
                "There is no pseudo-inverse estimate: it needs the logger's chance of every pair "
                "of slots, which propensities tell only where the logger chose about evenly."
            )
        return found

    def _is_even_enough(self) -> bool:
        count, total, squares = self._evening
        if not (count and abs(total / count - 1) < _MOST_EXCESS):  # also if it is NaN
            return False
        return bool(total * total / squares >= min(_LEAST_PAGES, _NEARLY_ALL * count))

    def _pseudo_inverse(self) -> Estimate:
        """Σ W·(R − r̄·n) / Σ n + r̄. W averages 1, so the logged mean r̄ only takes out noise."""
        count, reward, extra_count, extra_reward = self._totals.tolist()
        logged, excess = reward / count, extra_count / count
        gain = extra_reward / count - logged * excess
        slopes = np.array([logged * (excess - 1) - gain, 1 - excess, -logged, 1]) / count
        margin = Z * sqrt(max(slopes @ self._products @ slopes, 0.0))
        return Estimate(logged + gain, logged + gain - margin, logged + gain + margin)
