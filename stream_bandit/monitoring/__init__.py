"""How a bandit is, from its newest snapshot: a verdict, Prometheus metrics and a live page."""

from stream_bandit.monitoring.metrics import METRICS_TYPE, metrics_text
from stream_bandit.monitoring.page import live_page
from stream_bandit.monitoring.report import Report, report_of

__all__ = ["METRICS_TYPE", "Report", "live_page", "metrics_text", "report_of"]
