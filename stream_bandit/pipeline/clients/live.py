"""The policy to choose with, kept fresh by a thread that follows the topics."""

import logging
import math
import random
import threading
from typing import NamedTuple

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError, OperationError
from stream_bandit.pipeline.broker import Broker, Clock
from stream_bandit.pipeline.clients.age import Hearing
from stream_bandit.pipeline.operators.control import Actions, Orders
from stream_bandit.pipeline.operators.following import Following, View
from stream_bandit.pipeline.operators.split import Split
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.snapshot.reader import Snapshot
from stream_bandit.snapshot.records import Manifest

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 2.0
_AGE_STEP_SECONDS = 0.1
_BASELINE_SECONDS = 60.0  # candidates that are new to a baseline pile up in it until it is rebuilt
log = logging.getLogger(__name__)


class Policy(NamedTuple):
    bandit: Bandit
    version: int | None  # None before the first snapshot
    trial: Trial | None = None


class Trial(NamedTuple):
    """A split test that is under way."""

    split: Split
    baseline: Policy | None  # if it is a policy
    rng: random.Random


class PolicyState(NamedTuple):
    version: int | None
    age: float | None  # seconds since the learner was last heard from; None if it never was
    optimism: float  # with that age
    pinned: bool = False
    held: int | None = None  # the version that the gate is holding back
    promoted: str | None = None  # the shadow that is followed


class ServedPolicy:
    """Turns each view of the topics into a policy, and ages it."""

    def __init__(self, clock: Clock, seed: int | None = None) -> None:
        self._clock, self._seed, self._hearing = clock, seed, Hearing()
        # It knows nothing, so it chooses evenly.
        self._policy = Policy(Bandit(seed=seed), None)
        self._snapshot: Snapshot | None = None
        self._orders, self._aged_at = Orders(), -math.inf
        self._held: int | None = None
        self._rng, self._trial_at = random.Random(seed), -math.inf
        self._building = threading.Lock()
        #: The learner's latest word, also while another version is served.
        self.newest: Manifest | None = None

    @property
    def current(self) -> Policy:
        """The caller ages it, since the thread that follows may be waiting for a dead broker."""
        policy, now = self._policy, self._clock()
        if not 0 <= now - self._aged_at < _AGE_STEP_SECONDS:
            self._age(policy.bandit, now)
        return policy

    @property
    def state(self) -> PolicyState:
        (bandit, version, _), orders = self.current, self._orders
        age, pinned = self._hearing.age(self._clock()), orders.pin is not None
        return PolicyState(version, age, bandit.optimism, pinned, self._held, orders.promoted)

    def adopt(self, view: View) -> None:
        with self._building:
            self._adopt(view)

    def renew(self) -> None:
        """Build the same version again, without the candidates that have joined it since."""
        with self._building:
            bandit = self._build(self._snapshot, self._orders.actions)
            self._age(bandit, self._clock())
            self._policy = self._policy._replace(bandit=bandit, trial=self._trial(self._orders))

    def _adopt(self, view: View) -> None:
        if view.newest:
            self.newest = manifest = view.newest.manifest
            self._hearing.note(manifest, self._clock(), from_backlog=view.from_backlog)
            self._held = manifest.gate.held if manifest.gate else None
        policy, snapshot = self._policy, view.served or self._snapshot
        version, actions = snapshot.version if snapshot else None, view.orders.actions
        if version != policy.version or actions != self._orders.actions:
            policy = policy._replace(bandit=self._build(snapshot, actions), version=version)
        if (
            view.orders.split != self._orders.split
            or actions != self._orders.actions
            or self._clock() - self._trial_at >= _BASELINE_SECONDS
        ):
            policy = policy._replace(trial=self._trial(view.orders))
        self._age(policy.bandit, self._clock())
        self._policy, self._snapshot, self._orders = policy, snapshot, view.orders

    def _build(self, snapshot: Snapshot | None, actions: Actions) -> Bandit:
        previous, version, _ = self._policy
        bandit = snapshot.bandit(None if version is None else previous) if snapshot else Bandit()
        actions.apply(bandit)
        if self._seed is not None:
            bandit.position = previous.position
        return bandit

    def _trial(self, orders: Orders) -> Trial | None:
        self._trial_at, split, baseline = self._clock(), orders.split, None
        if split is None or split.share >= 1:
            return None
        if snapshot := orders.baseline:
            try:
                baseline = Policy(snapshot.bandit(), snapshot.version)
            except InputError as error:
                log.warning("this client stays out of test %d: %s", split.test, error)
                return None
            orders.actions.apply(baseline.bandit)
            baseline.bandit.position = self._rng.getrandbits(62)
        return Trial(split, baseline, self._rng)

    def _age(self, bandit: Bandit, now: float) -> None:
        self._aged_at = now
        bandit.set_age(self._hearing.age(now) or 0.0)


class LivePolicy(ServedPolicy):
    def __init__(self, broker: Broker, topics: TopicSettings, clock: Clock) -> None:
        if topics.shadow:
            raise InputError("only a learner can be a shadow: to serve one, promote it")
        super().__init__(clock)
        self._broker, self._topics = broker, topics
        self._closing = threading.Event()
        self._following: Following | None = Following(broker, topics)
        try:
            self.adopt(self._following.catch_up())
        except BaseException:
            self._disconnect()
            raise
        self._thread = threading.Thread(target=self._follow, name=topics.snapshots, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(10)

    def _follow(self) -> None:
        while not self._closing.is_set():
            try:
                if self._following is None:
                    self._following = Following(self._broker, self._topics)
                    self.adopt(self._following.catch_up())
                self.adopt(self._following.poll(_POLL_SECONDS))
            except (OperationError, InputError) as error:
                log.warning("still choosing with policy %s: %s", self._policy.version, error)
                self._disconnect()
                self._closing.wait(_RETRY_SECONDS)
        self._disconnect()

    def _disconnect(self) -> None:
        if self._following:
            self._following.close()
        self._following = None
