"""An operator's orders: pin, roll back, add and retire, promote, split. They need no learner."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import xxhash

from stream_bandit.errors import InputError, quote
from stream_bandit.ids import Id
from stream_bandit.pipeline.broker import Broker, Clock, Outgoing
from stream_bandit.pipeline.operators import control
from stream_bandit.pipeline.operators.following import Following, View
from stream_bandit.pipeline.operators.split import Baseline, Split
from stream_bandit.pipeline.topics.layout import prepare_snapshots
from stream_bandit.pipeline.topics.snapshots import read_newest, require_snapshots
from stream_bandit.pipeline.topics.versions import Kept, find_version, kept_versions
from stream_bandit.policy.request import check_actions
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.snapshot import records
from stream_bandit.snapshot.file import read_policy
from stream_bandit.snapshot.reader import Snapshot
from stream_bandit.snapshot.records import GateNote, Record
from stream_bandit.times import Duration, Moment, format_time, parse_duration, parse_time

if TYPE_CHECKING:
    from stream_bandit.pipeline.operators.comparison import Comparison

_TRANSACTION_SECONDS = 60


class Standing(NamedTuple):
    """What readers serve, and why."""

    served: int | None
    newest: int | None
    pinned: int | None
    gate: GateNote | None
    promoted: str | None
    added: tuple[Id, ...]
    retired: tuple[Id, ...]

    @classmethod
    def of(cls, view: View) -> Standing:
        orders, newest = view.orders, view.newest
        served, latest, pinned = (
            each.version if each else None for each in (view.served, newest, orders.pinned)
        )
        gate, actions = newest.manifest.gate if newest else None, orders.actions
        return cls(served, latest, pinned, gate, orders.promoted, actions.added, actions.retired)

    def as_dict(self) -> dict[str, Any]:
        """With the gate's note as `gate` and `held`."""
        held = self.gate.held if self.gate else None
        return self._asdict() | {"gate": self.gate is not None, "held": held}


class Controller:
    def __init__(self, broker: Broker, topics: TopicSettings, clock: Clock) -> None:
        if topics.shadow:
            raise InputError("orders are for the readers of --name, so leave out --shadow")
        self._broker, self._topics, self._clock = broker, topics, clock

    def view(self) -> View:
        """The topics as a reader sees them now."""
        self._prepare()
        with closing(Following(self._broker, self._topics)) as following:
            return following.catch_up()

    def standing(self) -> Standing:
        return Standing.of(self.view())

    def versions(self) -> list[Kept]:
        """The versions that the history keeps of the learner that is followed, oldest first."""
        self._prepare()
        with closing(control.ControlFollower(self._broker, self._topics, pins=False)) as follower:
            return self._kept(follower.catch_up())

    def fetch(self, version: int, shadow: str | None = None) -> Snapshot:
        """That very version, or an error that names the nearest that are kept."""
        view = self.view()
        if shadow:
            newest = read_newest(self._broker, replace(self._topics, shadow=shadow))
            view = view._replace(orders=replace(view.orders, promoted=shadow), newest=newest)
        return self._fetch(view, version)

    def pin(self, version: int | None = None) -> int:
        """Have readers serve this version, or the one that they serve now, until `unpin`."""
        view = self.view()
        return self._pin(self._served(view) if version is None else self._fetch(view, version))

    def rollback(self, version: int | None = None, *, time: Moment | None = None) -> int:
        """Pin the newest kept version before the one served, or `version`, or that of `time`."""
        if version is not None:
            if time is not None:
                raise InputError("give a version or a time, not both")
            return self.pin(version)
        moment = None if time is None else _parsed("time", parse_time, time)
        view = self.view()
        kept, served = self._kept(view.orders), self._served(view).version
        if moment is None:
            earlier, limit = [each for each in kept if each.version < served], f"version {served}"
        else:
            earlier = [each for each in kept if each.published_at <= moment]
            limit = format_time(moment)
        if not earlier:
            oldest = f"; the oldest is {_describe(kept[0])}" if kept else ""
            raise InputError(f"no version from before {limit} is kept{oldest}")
        return self._pin(self._fetch(view, earlier[-1].version))

    def unpin(self) -> None:
        with self._ordering() as (follower, orders):
            orders += [(key, None) for key in (control.PIN, *follower.keys_of(control.PINNED))]

    def split(
        self,
        share: float,
        baseline: str | int | os.PathLike[str] | None = None,
        *,
        restart: bool = False,
    ) -> Split:
        """Give this share of the units the bandit, and the others a baseline. 1 ends the test.

        `baseline` is "random", "own", a version or a policy file; unless given, the last one, or
        else random. Another baseline, or `restart`, begins a new test, with the units drawn anew.
        """
        if isinstance(share, bool) or not (isinstance(share, int | float) and 0 <= share <= 1):
            raise InputError(f"share is {quote(share)}, expected a number from 0 to 1, such as 0.9")
        kind, snapshot = self._baseline(baseline)
        with self._ordering() as (follower, orders):
            last, copied = follower.orders.split, follower.orders.baseline
            if baseline is None and last:
                kind, snapshot = last.baseline, copied
            same = (snapshot and snapshot.values) == (copied and copied.values)
            if last and last.baseline == kind and same and not restart:
                split = msgspec.structs.replace(last, share=float(share))
            else:
                test = last.test + 1 if last else 1
                salt = xxhash.xxh32_intdigest(f"{self._topics.name}/{test}".encode())
                split = Split(
                    test, salt, float(share), kind, snapshot.version if snapshot else None
                )
                orders += _copying(snapshot, control.BASELINE, follower)
            orders.append((control.SPLIT, records.encode(split)))
        return split

    def add(self, actions: Iterable[Id]) -> None:
        """Make actions known, also retired ones."""
        self._order_actions(actions, retired=False)

    def retire(self, actions: Iterable[Id]) -> None:
        """Have readers never choose these actions, and learners forget them."""
        self._order_actions(actions, retired=True)

    def compare(
        self, shadow: str, over: Duration = "1h", schemas: SchemaSettings | None = None
    ) -> Comparison:
        """Estimate the shadow's and the live version of `over` ago on the impressions since."""
        from stream_bandit.pipeline.operators.comparison import compare  # SciPy is slow to import

        seconds, actions = _parsed("over", parse_duration, over), self.view().orders.actions
        return compare(
            self._broker,
            self._topics,
            shadow,
            actions,
            seconds,
            self._clock(),
            schemas or SchemaSettings(),
        )

    def promote(self, shadow: str) -> None:
        """Have readers follow a shadow learner in place of the live one."""
        read_newest(self._broker, replace(self._topics, shadow=shadow))
        with self._ordering() as (_, orders):
            orders.append((control.PROMOTED, records.encode(control.Promotion(shadow))))

    def demote(self) -> None:
        """Have readers follow the live learner again."""
        with self._ordering() as (_, orders):
            orders.append((control.PROMOTED, None))

    def _prepare(self) -> None:
        require_snapshots(self._broker, self._topics)
        prepare_snapshots(self._broker, self._topics)

    def _kept(self, orders: control.Orders) -> list[Kept]:
        learner = replace(self._topics, shadow=orders.promoted)
        firsts: dict[int, Kept] = {}
        for each in kept_versions(self._broker, learner):
            firsts.setdefault(each.version, each)
        return list(firsts.values())

    def _served(self, view: View) -> Snapshot:
        if view.served is None:
            raise InputError(f"{self._topics.name} has no snapshot yet: start `run` first")
        return view.served

    def _fetch(self, view: View, version: int) -> Snapshot:
        if isinstance(version, bool) or not isinstance(version, int):
            raise InputError(f"version is {quote(version)}, expected a whole number")
        at_hand = {each.version: each for each in (view.served, view.newest) if each}
        learner, kept = replace(self._topics, shadow=view.orders.promoted), self._kept(view.orders)
        places = [(learner.history, each.offset) for each in kept if each.version == version]
        # Until compaction takes them, recent versions are still whole where they were published.
        if view.newest and view.newest.manifest.gate:
            places.append((learner.approved, 0))
        places.append((learner.snapshots, 0))
        if version in at_hand:
            return at_hand[version]
        for topic, offset in places:
            if snapshot := find_version(self._broker, topic, version, offset):
                return snapshot
        known = {number: str(number) for number in at_hand}
        known |= {each.version: _describe(each) for each in kept if each.version != version}
        below, above = [n for n in known if n < version], [n for n in known if n > version]
        nearest = " and ".join(known[n] for n in sorted(below)[-1:] + sorted(above)[:1])
        raise InputError(f"version {version} is not kept; the nearest: {nearest or 'none'}")

    def _baseline(self, given: Any) -> tuple[Baseline, Snapshot | None]:
        if given in (None, "random", "own"):
            return given or "random", None
        if not isinstance(given, str | os.PathLike):
            return "policy", self.fetch(given)
        if not os.path.exists(given):
            raise InputError(
                f"baseline is {quote(str(given))}, expected random, own, a version or a policy file"
            )
        return "policy", read_policy(given)[0]

    def _pin(self, snapshot: Snapshot) -> int:
        with self._ordering() as (follower, orders):
            orders += _copying(snapshot, control.PINNED, follower)
            pin = control.Pin(snapshot.version, self._clock())
            orders.append((control.PIN, records.encode(pin)))
        return snapshot.version

    def _order_actions(self, actions: Iterable[Id], *, retired: bool) -> None:
        ids = check_actions(actions)
        with self._ordering() as (_, orders):
            for action in ids:
                order = records.encode(control.ActionOrder(action, retired))
                orders.append((control.ACTION + records.part_key(str(action)), order))

    @contextmanager
    def _ordering(self) -> Iterator[tuple[control.ControlFollower, list[Record]]]:
        """Write all the orders or none. Of two operators at once, the earlier one fails."""
        self._prepare()
        broker, topic = self._broker, self._topics.control
        with (
            closing(broker.transactor(topic, _TRANSACTION_SECONDS)) as transactor,
            closing(control.ControlFollower(broker, self._topics)) as follower,
        ):
            follower.catch_up()
            orders: list[Record] = []
            yield follower, orders
            if orders:
                transactor.commit(Outgoing(topic, value, key, 0) for key, value in orders)
                # The commit returns a moment before readers can see it, and so the next order.
                follower.read_through(broker.ends(topic)[0])


def _copying(
    snapshot: Snapshot | None, under: bytes, follower: control.ControlFollower
) -> list[Record]:
    """The records that put a whole copy, or none, in place of the one under these keys."""
    copy = {}
    if snapshot:
        snapshot.bandit()  # refuse here what no reader could use
        manifest = msgspec.structs.replace(snapshot.manifest, extra=b"", gate=None)
        sealed = records.seal(records.MANIFEST_KEY, records.encode(manifest))
        whole = snapshot.values | {records.MANIFEST_KEY: sealed}
        copy = {under + key: value for key, value in whole.items()}
    return [*copy.items(), *((key, None) for key in follower.keys_of(under) if key not in copy)]


def _parsed(name: str, parse: Callable[[object], float], value: object) -> float:
    try:
        return parse(value)
    except InputError as error:
        raise InputError(f"{name} {error}") from None


def _describe(kept: Kept) -> str:
    return f"{kept.version} of {format_time(kept.published_at)}"
