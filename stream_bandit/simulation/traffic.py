"""The shop's traffic as tables of events, a few thousand users at a time."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from stream_bandit.settings.shop import ShopSettings
from stream_bandit.simulation.shop import Log, Shop

Table = Literal["joined", "impressions", "rewards"]

_USERS_AT_A_TIME = 2_000
_START_MILLISECONDS = 1_577_836_800_000
_MILLISECONDS_BETWEEN_IMPRESSIONS = 1_000


class Totals(NamedTuple):
    users: int
    impressions: int
    clicks: int
    click_rate: float
    #: Impressions a second of CPU time, for the simulation alone and for the writing alone.
    simulated_per_second: int
    written_per_second: int | None


class Traffic:
    """Users come one after another, and see an impression a second from 2020 on."""

    def __init__(self, settings: ShopSettings, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.shop = Shop.draw(settings.items, settings.shop_seed)

    def logs(self) -> Iterator[Log]:
        for first in range(0, self.settings.users, _USERS_AT_A_TIME):
            users = min(_USERS_AT_A_TIME, self.settings.users - first)
            yield self.shop.log(users, (self.seed, first, 1), self.settings.epsilon)

    def write(self, sinks: Mapping[Table, Callable[[Any], None]]) -> Totals:
        """Give each sink the Arrow tables of its kind. Times are Unix milliseconds."""
        self.shop.log(0, self.seed)  # loading the compiled code is no part of the speed
        impressions, clicks, writing, began = 0, 0, 0.0, time.process_time()
        for log in self.logs():
            simulated = time.process_time()
            if sinks:
                tables = self._tables(log, impressions)
                for kind, sink in sinks.items():
                    sink(tables[kind])
            impressions, clicks = impressions + len(log), clicks + int(log.clicks.sum())
            writing += time.process_time() - simulated
        simulating = time.process_time() - began - writing
        return Totals(
            self.settings.users,
            impressions,
            clicks,
            clicks / max(impressions, 1),
            _speed(impressions, simulating),
            _speed(impressions, writing) if sinks else None,
        )

    def _tables(self, log: Log, first: int) -> dict[Table, Any]:
        numbers = first + np.arange(len(log))
        ids = pc.binary_join_element_wise(f"e{self.seed}", _texts(numbers), "-")
        times = _START_MILLISECONDS + _MILLISECONDS_BETWEEN_IMPRESSIONS * numbers
        impressions = pa.table(
            {
                "id": ids,
                "time": times,
                "action": log.actions,
                "propensity": log.propensities,
                "context": _as_json(log.visits.contexts).take(log.visit),
            }
        )
        clicked = np.flatnonzero(log.clicks)
        rng = np.random.default_rng((self.seed, first, 2))
        delays = rng.exponential(1000 * self.settings.click_delay, len(clicked)).astype(np.int64)
        rewards = {"id": ids.take(clicked), "time": times[clicked] + delays}
        return {
            "joined": impressions.append_column("reward", pa.array(log.clicks)),
            "impressions": impressions,
            "rewards": pa.table(rewards | {"reward": log.clicks[clicked]}).sort_by("time"),
        }


def _as_json(contexts: csr_array) -> Any:
    """Each row as an object from item to share, which names the features as the matrix does."""
    pairs = pc.binary_join_element_wise(
        '"', _texts(contexts.indices), '":', _texts(contexts.data), ""
    )
    rows = pa.ListArray.from_arrays(pa.array(contexts.indptr, pa.int32()), pairs)
    return pc.binary_join_element_wise("{", pc.binary_join(rows, ","), "}", "")


def _texts(numbers: np.ndarray) -> Any:
    return pa.array(numbers).cast(pa.string())


def _speed(count: int, seconds: float) -> int:
    return round(count / max(seconds, time.get_clock_info("process_time").resolution))
