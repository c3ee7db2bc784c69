"""The whole pipeline in memory, on a clock that a test moves."""

from stream_bandit_connectors.memory.broker import MemoryBroker
from stream_bandit_connectors.memory.streams import MemoryStreams

__all__ = ["MemoryBroker", "MemoryStreams"]
