"""The rows summed by time, by weight, by action and by prediction, for the report's charts."""

from collections import defaultdict

import numpy as np

from stream_bandit.evaluation.buckets import Buckets
from stream_bandit.evaluation.intervals import Span, Spread, interval
from stream_bandit.evaluation.result import Calibration, Details, Period, Share, WeightBand
from stream_bandit.evaluation.scored import Scored
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats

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
        kr, kw = k * scored.rewards, k * w
        dr = k * scored.expected + kw * scored.weighed()[1]
        columns = [k, kr, dr, dr * dr, kw, kw * kw, kw * kw * kw]
        if scored.times is None:
            self._by_row.add(self._rows + np.arange(len(k), dtype=float), columns)
        elif (known := np.isfinite(scored.times)).all():
            self._by_time.add(scored.times, columns)
        elif known.any():
            self._by_time.add(scored.times[known], [column[known] for column in columns])
        self._rows += len(k)
        self._by_prediction.add(scored.predicted, [k, k * k, k * scored.predicted, kr, kr * kr])
        bands = np.zeros(len(w), np.uint8)
        for edge in _WEIGHT_EDGES:
            bands += w > edge
        self._by_weight += [np.bincount(bands, sum_, len(_WEIGHT_EDGES) + 1) for sum_ in (k, kw)]
        counts = np.bincount(scored.actions.codes, k)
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
