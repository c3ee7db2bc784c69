"""The rows summed by time, by weight, by action and by prediction, for the report's charts."""

from collections import defaultdict

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.evaluation.buckets import Buckets, Grid, add_to_band
from stream_bandit.evaluation.intervals import Span, Spread, interval
from stream_bandit.evaluation.result import Calibration, Details, Period, Share, WeightBand
from stream_bandit.evaluation.scored import Scored, plain
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats, Ints

_WEIGHT_EDGES = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
_PERIODS = 24
_CALIBRATION_GROUPS = 10


class Breakdown:
    def __init__(self) -> None:
        self._rows = 0
        self._by_time, self._by_row = Buckets(_PERIODS, 7), Buckets(_PERIODS, 7)
        self._by_prediction = Buckets(2048, 5)
        self._by_weight = np.zeros((2, len(_WEIGHT_EDGES) + 1))
        self._ids: dict[str, Id] = {}  # 7 and "7" are one action
        self._logged: defaultdict[str, float] = defaultdict(float)
        self._chosen: defaultdict[str, float] = defaultdict(float)

    def add(self, scored: Scored, k: Floats, w: Floats) -> None:
        if (times := scored.times) is None:
            clock, periods = np.arange(self._rows, self._rows + len(k), dtype=float), self._by_row
        else:
            clock, periods = np.where(np.isfinite(times), times, np.nan), self._by_time
        self._rows += len(k)
        counts, predicted = np.zeros(len(scored.actions.values)), scored.predicted
        columns = k, w, scored.rewards, scored.weighed[1], scored.expected, predicted, clock
        actions = np.require(scored.actions.codes, np.int32, ["C", "W"])
        with periods.covering(clock) as when, self._by_prediction.covering(predicted) as means:
            _add_rows(when, means, self._by_weight, counts, actions, tuple(map(plain, columns)))
        for code in np.flatnonzero(counts):
            self._logged[self._key(scored.actions.values[code])] += float(counts[code])
        for action, share in scored.shares.items():
            self._chosen[self._key(action)] += share

    def details(self, span: Span) -> Details:
        timed = len(self._by_time.starts) > 0
        periods = _periods(self._by_time if timed else self._by_row, span)
        return Details(timed, periods, self._weights(), self._shares(), self._calibration(span))

    def _key(self, action: Id) -> str:
        self._ids.setdefault(key := str(action), action)
        return key

    def _weights(self) -> list[WeightBand]:
        rows, weight = (sums / (sums.sum() or 1) for sums in self._by_weight)
        edges = [*_WEIGHT_EDGES, None][: np.flatnonzero(rows)[-1] + 1]
        return [WeightBand(edge, float(rows[i]), float(weight[i])) for i, edge in enumerate(edges)]

    def _shares(self) -> list[Share]:
        logged, chosen = sum(self._logged.values()), sum(self._chosen.values()) or 1
        shares = [
            Share(action, self._logged[key] / logged, float(self._chosen[key] / chosen))
            for key, action in self._ids.items()
        ]
        return sorted(shares, key=lambda share: -share.logged - share.policy)

    def _calibration(self, span: Span) -> list[Calibration]:
        """Groups of about equal size."""
        sums = self._by_prediction.sums
        middles = (np.cumsum(sums[0]) - sums[0] / 2) / sums[0].sum()
        groups = (middles * _CALIBRATION_GROUPS).astype(int)
        found = []
        for group in np.unique(groups):
            count, squares, predicted, total, square = sums[:, groups == group].sum(axis=1).tolist()
            variance = _variance(total, square, count, squares)
            spread = Spread.of(variance, 0.0, count, squares, squares * squares / count)
            found.append(Calibration(predicted / count, interval(total / count, spread, span)))
        return found


@kernel
def _add_rows(
    periods: Grid,
    by_prediction: Grid,
    by_weight: Floats,
    counts: Floats,
    actions: Ints,
    columns: tuple[Floats, ...],
) -> None:
    counted, weights, rewards, residuals, expected, predicted, clock = columns
    for row in range(len(actions)):
        k, q, band = counted[row], predicted[row], 0
        kr, kw = k * rewards[row], k * weights[row]
        dr = k * expected[row] + kw * residuals[row]
        add_to_band(periods, clock[row], (k, kr, dr, dr * dr, kw, kw * kw, kw * kw * kw))
        add_to_band(by_prediction, q, (k, k * k, k * q, kr, kr * kr))
        for edge in _WEIGHT_EDGES:
            band += weights[row] > edge
        by_weight[0, np.uint64(band)] += k
        by_weight[1, np.uint64(band)] += kw
        counts[np.uint64(actions[row])] += k


def _periods(buckets: Buckets, span: Span) -> list[Period]:
    periods = []
    for start, sums in zip(buckets.starts.tolist(), buckets.sums.T.tolist(), strict=True):
        count, reward, total, square, *weights = sums
        spread = Spread.of(_variance(total, square, count, count), 0.0, *weights)
        periods.append(Period(start, reward / count, interval(total / count, spread, span)))
    return periods


def _variance(total: float, square: float, count: float, count_squares: float) -> float:
    """Of the mean `total / count`."""
    return max(square / count / count - (total / count / count) ** 2 * count_squares, 0.0)
