"""A place in a consumer group.

kafka-python loses a join that completes between two polls, so this consumer polls without a
break, and reads nothing: its partitions are paused.
"""

from collections.abc import Collection
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition

from stream_bandit.pipeline.broker import Assignment, Partition
from stream_bandit_connectors.cluster.membership import KeptMembership
from stream_bandit_connectors.kafka.consumer import close_consumer
from stream_bandit_connectors.kafka.guard import translated

_POLL_MS = 500


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """It runs on the client's I/O thread, so it must not wait for the broker."""

    def __init__(self, client: KafkaConsumer, member: Membership) -> None:
        self._client = client
        self.member: Membership | None = member

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._client.pause(*assigned)
        # Taken later, after an eviction, the metadata would no longer fence this member.
        generation = self._client.group_metadata()
        partitions = frozenset(Partition(*partition) for partition in assigned)
        if member := self.member:
            member._assignment = Assignment(member._group, partitions, generation)

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        if member := self.member:
            member._assignment = None


class Membership(KeptMembership):
    def _be_member(self) -> None:
        client = self._connect()
        listener = _Listener(client, self)
        try:
            with translated(f"join the group {self._group}"):
                client.subscribe(self._topics, listener=listener)
                # This loads the topics' metadata. Without it the first assignment is empty.
                client.end_offsets([TopicPartition(topic, 0) for topic in self._topics])
                while self._stays():
                    client.poll(_POLL_MS)
        finally:
            listener.member = self._assignment = None  # the client may outlive its `close`
            close_consumer(client)
