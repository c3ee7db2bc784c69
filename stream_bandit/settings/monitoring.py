"""Logs, and the port on which a process shows how it is."""

from dataclasses import dataclass
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.declare import Group, Kind, choice, integer, setting


def _parse_host(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"is {quote(value)}, expected an address such as 127.0.0.1")
    return value.strip()


@dataclass(frozen=True, kw_only=True)
class LogSettings(Group):
    log_format: str = setting(
        choice("text", "json"), "text", "`json` writes one object a line, with figures as fields."
    )


@dataclass(frozen=True, kw_only=True)
class MonitoringSettings(Group):
    metrics_port: int | None = setting(
        integer(0, 65_535),
        None,
        "Serve /metrics, /healthz and a live page on this port; 0 picks a free one.",
    )
    metrics_host: str = setting(
        Kind("ADDRESS", _parse_host),
        "127.0.0.1",
        "The address of that port. Whoever can reach it sees counts, rewards and actions' names.",
    )
