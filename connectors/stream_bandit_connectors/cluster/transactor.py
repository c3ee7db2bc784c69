"""A writer of transactions, which is spent once one has failed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from stream_bandit.pipeline.broker import Assignment, BrokerError, Outgoing, Partition


class ClusterTransactor(ABC):
    _spent = False

    def commit(
        self,
        records: Iterable[Outgoing],
        offsets: Mapping[Partition, int] | None = None,
        assignment: Assignment | None = None,
    ) -> None:
        # The offsets of an aborted transaction would leak into this producer's next one.
        if self._spent:
            raise BrokerError("could not commit: an earlier transaction failed")
        self._spent = True
        self._write(records)
        self._finish(offsets or {}, assignment)
        self._spent = False

    @abstractmethod
    def _write(self, records: Iterable[Outgoing]) -> None:
        """Begin a transaction, and send these records in it."""

    @abstractmethod
    def _finish(self, offsets: Mapping[Partition, int], assignment: Assignment | None) -> None:
        """Add the group's offsets, if any, and commit."""
