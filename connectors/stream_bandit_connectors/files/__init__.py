"""Joined logs and event files, in CSV, TSV, JSON Lines or Parquet."""

from stream_bandit_connectors.files.events import InvalidRow, log_events, read_events
from stream_bandit_connectors.files.fitting import Fitted, fit
from stream_bandit_connectors.files.log import LogChunk, read_log
from stream_bandit_connectors.files.rejects import Rejects

__all__ = [
    "Fitted",
    "InvalidRow",
    "LogChunk",
    "Rejects",
    "fit",
    "log_events",
    "read_events",
    "read_log",
]
