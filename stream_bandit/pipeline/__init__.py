"""The path from topics to snapshots, over a `Broker` that a connector provides."""
