"""How long the connectors wait, and how much they hold."""

CALL_SECONDS = 20
DELIVERY_SECONDS = 25
# Queued events outlast an outage. `flush` has its own, much shorter, limit.
QUEUED_MS = 86_400_000
MOST_QUEUED_BYTES = 128 * 2**20
BYTES_FOR_EACH_RECORD = 600
