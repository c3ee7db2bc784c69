"""Where the learner takes up the decoded topics, of which Kafka may have deleted the start."""

import logging
from collections.abc import Mapping
from contextlib import closing

from msgspec.structs import replace

from stream_bandit.errors import OperationError
from stream_bandit.events.batches import batch_from_bytes
from stream_bandit.events.records import IMPRESSION, Source
from stream_bandit.join.lanes import Cursor
from stream_bandit.pipeline.broker import Broker
from stream_bandit.pipeline.topics.layout import Layout, input_partition
from stream_bandit.pipeline.topics.reading import read_until

log = logging.getLogger(__name__)


def surviving(
    broker: Broker, layout: Layout, cursors: Mapping[Source, Cursor], accept_loss: bool
) -> dict[Source, Cursor]:
    """The cursors, moved past what has expired. Only `accept_loss` lets that be impressions."""
    starts = {kind: broker.starts(topic) for kind, topic in layout.decoded.items()}
    ends = {kind: broker.ends(topic) for kind, topic in layout.decoded.items()}
    moved = {}
    for source, cursor in cursors.items():
        partition = layout.decoded_partition(source)
        start, end = starts[source.kind][source.partition], ends[source.kind][source.partition]
        held = {at: rows for at, rows in cursor.unfinished.items() if at >= start}
        lost = len(held) < len(cursor.unfinished) or (
            cursor.position < start and _first_held(broker, layout, source, start) > cursor.next
        )
        if cursor.position > end or (lost and source.kind != IMPRESSION):
            raise OperationError(
                f"{partition} does not hold what the checkpoint in {layout.snapshots.topic} "
                "needs: if one of them was deleted, start again under a new --name"
            )
        if lost and not accept_loss:
            raise OperationError(
                f"impressions in {partition} expired before they were learned: start again under "
                "a new --name to learn them from the inputs, or give --accept-loss to go on "
                "without them"
            )
        if lost:
            log.warning("going on without the impressions that expired in %s", partition)
        moved[source] = replace(cursor, position=max(cursor.position, start), unfinished=held)
    return moved


def _first_held(broker: Broker, layout: Layout, source: Source, start: int) -> int:
    """The input offset at which the decoded partition's batches begin, or will.

    A partition that was merely quiet loses its last transaction marker, and no batch.
    """
    partition, origin = layout.decoded_partition(source), input_partition(layout.topics, source)
    # Asked first, so that the batches of these offsets lie before the end that is read next.
    decoded_until = broker.committed(layout.decoders, [origin]).get(origin, 0)
    end = broker.ends(partition.topic)[partition.number]
    with closing(broker.consumer({partition: start})) as consumer:
        for record in read_until(consumer, partition, end):
            return batch_from_bytes(record.value or b"").span.first
    return decoded_until
