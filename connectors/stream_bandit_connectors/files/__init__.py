"""Joined logs and event files, in CSV, TSV, JSON Lines, Parquet or Vowpal Wabbit's formats."""

from stream_bandit_connectors.files.catalogue import read_catalogue
from stream_bandit_connectors.files.events import InvalidRow, log_events, read_events
from stream_bandit_connectors.files.fitting import Fitted, fit
from stream_bandit_connectors.files.inputs import Inputs
from stream_bandit_connectors.files.log import Log, LogChunk, open_log
from stream_bandit_connectors.files.rejects import Rejects

__all__ = [
    "Fitted",
    "Inputs",
    "InvalidRow",
    "Log",
    "LogChunk",
    "Rejects",
    "fit",
    "log_events",
    "open_log",
    "read_catalogue",
    "read_events",
]
