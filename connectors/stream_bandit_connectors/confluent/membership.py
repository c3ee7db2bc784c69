"""A place in a consumer group. The member reads nothing: it only hears of its share."""

from collections.abc import Collection
from typing import Any

from stream_bandit.pipeline.broker import Assignment, Partition
from stream_bandit_connectors.cluster.membership import KeptMembership
from stream_bandit_connectors.confluent.consumer import close_consumer
from stream_bandit_connectors.confluent.guard import failure, translated

_POLL_SECONDS = 0.2


class Membership(KeptMembership):
    def _be_member(self) -> None:
        client, doing = self._connect(), f"join the group {self._group}"
        try:
            with translated(doing):
                client.subscribe(self._topics, on_assign=self._assigned, on_revoke=self._revoked)
                while self._stays():
                    if (message := client.poll(_POLL_SECONDS)) is not None and message.error():
                        raise failure(doing, message.error())
        finally:
            self._assignment = None
            close_consumer(client)

    def _assigned(self, client: Any, assigned: Collection[Any]) -> None:
        # Taken later, after an eviction, the metadata would no longer fence this member.
        generation = client.consumer_group_metadata()
        client.assign([])
        partitions = frozenset(Partition(each.topic, each.partition) for each in assigned)
        self._assignment = Assignment(self._group, partitions, generation)

    def _revoked(self, client: Any, revoked: Collection[Any]) -> None:
        self._assignment = None
