"""The demo's two ways to put the simulated shop in front of a learner."""

import itertools
import logging
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from stream_bandit.errors import OperationError
from stream_bandit.simulation.demo_loop import WINDOW_TICKS
from stream_bandit.simulation.demo_visitors import PRODUCTS

logger = logging.getLogger(__name__)

MEMORY_TICK_SECONDS = 6
KAFKA_TICK_SECONDS = 0.1
_START_SECONDS = 120
_STOP_SECONDS = 15
_BACKLOG = 3_000


class MemoryStorefront:
    """In-memory streams on a hand clock."""

    def __init__(self, seed: int, model: str) -> None:
        from stream_bandit_connectors.memory import MemoryStreams

        window = WINDOW_TICKS * MEMORY_TICK_SECONDS
        self._streams = MemoryStreams(
            window=window, grace=MEMORY_TICK_SECONDS, seed=seed, model=model
        )
        self.client = self._streams.client
        self._policy = self._streams.policy
        self._ids = itertools.count()
        self._events: list[dict[str, Any]] = []

    def show(self, context: dict[str, Any], products: Sequence[str]) -> tuple[Any, str]:
        decision, impression = self._policy.choose(context, products), next(self._ids)
        chosen = {"action": decision.action, "propensity": decision.propensity}
        self._events.append({"id": impression, "context": context, **chosen})
        return impression, str(decision.action)

    def click(self, impression: Any) -> None:
        self._events.append({"id": impression, "reward": 1})

    def tick(self) -> None:
        self._streams.send(*self._events)
        self._events.clear()
        self._streams.advance(MEMORY_TICK_SECONDS)
        self._policy = self._streams.policy


class KafkaStorefront:
    """A client on a real broker, on the wall clock."""

    def __init__(self, client: Any, check_learner: Callable[[], None]) -> None:
        self.client, self._check_learner = client, check_learner
        self._ticked = time.monotonic()

    def show(self, context: dict[str, Any], products: Sequence[str]) -> tuple[Any, str]:
        decision = self.client.choose(context, products)
        return decision.id, decision.action

    def click(self, impression: Any) -> None:
        self.client.reward(impression)

    def tick(self) -> None:
        self._check_learner()
        time.sleep(max(self._ticked + KAFKA_TICK_SECONDS - time.monotonic(), 0))
        self._ticked = time.monotonic()

    def wait_for_learner(self) -> None:
        """Let in a lone visitor now and then, until a snapshot shows that one was learned."""
        deadline = time.monotonic() + _START_SECONDS
        versions: set[int] = set()
        while len(versions) < 2:
            if time.monotonic() > deadline:
                raise OperationError(f"the learner learned nothing in {_START_SECONDS}s")
            if (version := self.client.choose({}, PRODUCTS).policy) is not None:
                versions.add(version)
            for _ in range(WINDOW_TICKS // 2):
                self.tick()


@contextmanager
def memory_storefront(seed: int, model: str) -> Iterator[MemoryStorefront]:
    """Keep the pipeline's progress lines out of the demo's table."""
    pipeline_logger = logging.getLogger("stream_bandit.pipeline")
    level = pipeline_logger.level
    pipeline_logger.setLevel(logging.WARNING)
    try:
        yield MemoryStorefront(seed, model)
    finally:
        pipeline_logger.setLevel(level)


@contextmanager
def kafka_storefront(
    brokers: str, model: str, run: Callable[..., Iterable[Any]]
) -> Iterator[KafkaStorefront]:
    from stream_bandit_connectors.kafka import Client

    # A rehearsal compiles the kernels once for both processes, before the wall clock matters.
    with memory_storefront(0, model) as rehearsal:
        list(run(rehearsal, periods=1, seed=0))
    with memory_storefront(0, model) as rehearsal:  # a backlog is learned by other kernels
        for _ in range(_BACKLOG):
            rehearsal.show({"visits": 1}, PRODUCTS)
        for _ in range(2 * WINDOW_TICKS):
            rehearsal.tick()
    name = f"demo-{uuid.uuid4().hex[:8]}"
    with _learner(brokers, name, model) as check, closing(Client(brokers, name)) as client:
        storefront = KafkaStorefront(client, check)
        storefront.wait_for_learner()
        yield storefront


@contextmanager
def _learner(brokers: str, name: str, model: str) -> Iterator[Callable[[], None]]:
    """Start `run` as a child process, and yield a check that raises once it has stopped."""
    window = f"{WINDOW_TICKS * KAFKA_TICK_SECONDS:g}s"
    arguments = ["run", "--brokers", brokers, "--name", name, "--model", model]
    arguments += ["--window", window, "--grace", "250ms"]
    logger.info("starting stream-bandit %s", " ".join(arguments))
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command = [sys.executable, "-m", "stream_bandit.cli", *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)

        def check() -> None:
            if process.poll() is not None:
                log.seek(0)
                last_line = log.read().strip().rpartition("\n")[2]
                raise OperationError(f"the learner stopped: {last_line.removeprefix('error: ')}")

        try:
            yield check
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
