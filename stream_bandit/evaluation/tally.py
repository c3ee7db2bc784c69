"""Scored rows go in, a stretch at a time, and an evaluation comes out."""

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.evaluation import estimators
from stream_bandit.evaluation.breakdown import Breakdown
from stream_bandit.evaluation.page_tally import PageTally
from stream_bandit.evaluation.result import Estimate, Evaluation
from stream_bandit.evaluation.scored import Scored
from stream_bandit.evaluation.sums import Sums, Term
from stream_bandit.evaluation.verdict import Doubts, caveats, judge
from stream_bandit.settings.evaluation import DEFAULT_CAP

#: Of weights, rewards and predictions, so that no sum of their products overflows.
_LIMIT = 1e40


class Tally:
    """Its memory grows with the actions, and not with the rows.

    `cap` limits the weights of capped IPS and NCIS. `origin` is that of `Survey`.
    """

    def __init__(self, cap: float = DEFAULT_CAP, origin: tuple[float, float] = (0, 0)) -> None:
        if not cap > 0:
            raise InputError(f"the cap on weights is {cap:g}, expected a positive number")
        self._sums, self._breakdown = Sums(cap), Breakdown()
        self._pages = PageTally(cap, origin)

    def add(self, scored: Scored) -> None:
        if not len(scored.rewards):
            return
        k = np.ones(len(scored.rewards)) if scored.weights is None else scored.weights
        w = scored.chances / scored.propensities
        if scored.borrowed is not None:
            w += scored.borrowed
        checked = {
            "a reward": scored.rewards,
            "a row's weight": k,
            "the policy's chance over the propensity": w,
            "a predicted reward": scored.predicted,
        }
        for what, column in checked.items():
            if not (size := max(column.max(), -column.min())) <= _LIMIT:
                raise InputError(f"{what} is of size {size:g}; evaluation's limit is {_LIMIT:g}")
        if k.any():
            self._sums.add(scored, k, w)
            self._breakdown.add(scored, k, w)
            self._pages.add(scored, k, w)

    def result(
        self,
        *,
        estimated_propensities: bool = False,
        in_sample: bool = False,
        flattery: float = 0.0,
    ) -> Evaluation:
        """`in_sample` says that the policy learned from these rows: it is then never "better".

        If it only may have, it is "better" once it is so by more than `flattery`.
        """
        sums = self._sums
        if not sums.rows:
            raise InputError("the log has no rows to evaluate")
        logged = estimators.logged_value(sums)
        found = estimators.weighted(sums, logged)
        squares = sums.weight_powers[0]
        effective = float(sums.totals[Term.W] ** 2 / squares) if squares else 0.0
        doubts = Doubts(
            in_sample,
            flattery,
            estimated_propensities,
            estimators.unsupported_share(sums),
            estimators.weight_excess(sums),
            effective,
        )
        finding = judge(found, logged, sums.rows, doubts)
        slots = self._pages.slots(sums.span)
        of_pages = self._pages.estimates(slots, sums, found.estimates["snips"])
        return Evaluation(
            verdict=finding.verdict,
            summary=finding.summary,
            caveats=[*caveats(doubts), *self._pages.caveats(sums)],
            more_rows=finding.more_rows,
            difference=found.difference,
            logged=logged,
            estimates=found.estimates | of_pages,
            slots=slots,
            page=self._pages.page(sums, found.estimates["dr"], logged),
            rows=sums.rows,
            effective_sample_size=doubts.effective_rows,
            mean_weight=sums.mean(Term.W),
            max_weight=sums.max_weight,
            unsupported=doubts.unsupported,
            disappointment=self._disappointment(found.estimates["dr"]),
            cap=sums.cap,
            shrinkage=found.shrinkage,
            estimated_propensities=estimated_propensities,
            in_sample=in_sample,
            details=self._breakdown.details(sums.span),
        )

    def _disappointment(self, value: Estimate) -> Estimate | None:
        if not self._sums.forecast_count:
            return None
        forecast = self._sums.forecast / self._sums.forecast_count
        return Estimate(forecast - value.value, forecast - value.high, forecast - value.low)
