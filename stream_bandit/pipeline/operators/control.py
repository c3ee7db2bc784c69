"""The control topic: what operators have ordered. No learner writes to it, so none can block it.

It is compacted, with a key for each order. A reader passes over keys that it does not know.
"""

import logging
from dataclasses import dataclass, field, replace

import msgspec

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.events.records import Record
from stream_bandit.ids import Id, check_id
from stream_bandit.pipeline.broker import Broker, Partition
from stream_bandit.pipeline.operators.split import Split
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.snapshot import records
from stream_bandit.snapshot.reader import Snapshot, SnapshotReader

PIN, PINNED, PROMOTED, ACTION = b"pin", b"pinned/", b"promoted", b"action/"
SPLIT, BASELINE = b"split", b"baseline/"
log = logging.getLogger(__name__)


class Pin(msgspec.Struct, frozen=True):
    """It follows a whole copy of the version, whose keys begin with `PINNED`."""

    version: int
    at: float


class Promotion(msgspec.Struct, frozen=True):
    shadow: str


class ActionOrder(msgspec.Struct, frozen=True):
    id: Id
    retired: bool


@dataclass(frozen=True)
class Actions:
    added: tuple[Id, ...] = ()
    retired: tuple[Id, ...] = ()

    def apply(self, bandit: Bandit) -> None:
        bandit.retire(self.retired)
        try:
            bandit.add(self.added)
        except InputError as error:
            log.warning("the added actions are left out: %s", error)


@dataclass(frozen=True)
class Orders:
    pin: Pin | None = None
    pinned: Snapshot | None = field(default=None, repr=False)
    promoted: str | None = None
    actions: Actions = Actions()
    split: Split | None = None
    baseline: Snapshot | None = field(default=None, repr=False)


class ControlFollower:
    """A learner needs no copy of a policy, and spares the memory with `pins=False`."""

    def __init__(self, broker: Broker, topics: TopicSettings, *, pins: bool = True) -> None:
        self.orders = Orders()
        #: The records of the pinned copy and the baseline's, by their keys in the topic.
        self.copied: dict[bytes, bytes] = {}
        self._broker, self._topics, self._pins = broker, topics, pins
        self._partition = Partition(topics.control, 0)
        self._actions: dict[str, ActionOrder] = {}
        self._actions_changed = False
        self._consumer = broker.consumer({self._partition: broker.starts(topics.control)[0]})

    def poll(self, timeout: float) -> Orders:
        for record in self._consumer.poll([self._partition], timeout).get(self._partition, ()):
            self._add(record)
        return self._settled()

    def catch_up(self) -> Orders:
        partition, consumer = self._partition, self._consumer
        # Compaction may take a pin's parts while they are read; a newer order then lies ahead.
        while consumer.position(partition) < (
            end := self._broker.ends(partition.topic, stable=True)[0]
        ):
            self.read_through(end)
        return self._settled()

    def read_through(self, end: int) -> None:
        for record in read_until(self._consumer, self._partition, end):
            self._add(record)

    def keys_of(self, copy: bytes) -> list[bytes]:
        """Those of the copy `PINNED` or `BASELINE`."""
        return [key for key in self.copied if key.startswith(copy)]

    def close(self) -> None:
        self._consumer.close()

    def _settled(self) -> Orders:
        if self._actions_changed:
            given, self._actions_changed = self._actions.values(), False
            added = tuple(each.id for each in given if not each.retired)
            retired = tuple(each.id for each in given if each.retired)
            self.orders = replace(self.orders, actions=Actions(added, retired))
        return self.orders

    def _add(self, record: Record) -> None:
        try:
            self._obey(record.key or b"", record.value)
        except (InputError, ValueError) as error:
            log.warning("passing over %s offset %d: %s", self._partition, record.offset, error)

    def _obey(self, key: bytes, value: bytes | None) -> None:
        if key.startswith(ACTION):
            self._actions_changed = True
            if order := _decode(value, ActionOrder):
                self._actions[str(check_id(order.id, "id"))] = order
            else:
                self._actions.pop(key.removeprefix(ACTION).decode(errors="surrogatepass"), None)
        elif key == PROMOTED:
            promotion = _decode(value, Promotion)
            learner = replace(self._topics, shadow=promotion.shadow if promotion else None)
            self.orders = replace(self.orders, promoted=learner.shadow)
        elif key == PIN and self._pins:
            pin = _decode(value, Pin)
            pinned = self._copy(PINNED, pin.version) if pin else None
            self.orders = replace(self.orders, pin=pin, pinned=pinned)
        elif key == SPLIT and self._pins:
            split = _decode(value, Split)
            copied = split and split.baseline == "policy"
            baseline = self._copy(BASELINE, split.version) if split and copied else None
            self.orders = replace(self.orders, split=split, baseline=baseline)
        elif key.startswith((PINNED, BASELINE)) and self._pins:
            if value is None:
                self.copied.pop(key, None)
            else:
                self.copied[key] = value

    def _copy(self, copy: bytes, version: int | None) -> Snapshot:
        reader = SnapshotReader()
        for key in sorted(self.keys_of(copy), key=(copy + records.MANIFEST_KEY).__eq__):
            reader.add(key.removeprefix(copy), self.copied[key])
        snapshot = reader.latest()
        if snapshot is None or snapshot.version != version:
            raise InputError(f"the copy of version {version} is not whole")
        return snapshot


def _decode[T](value: bytes | None, kind: type[T]) -> T | None:
    return None if value is None else records.decode(value, kind)
