"""Evaluations as one HTML page that needs nothing from outside."""

from collections.abc import Mapping

from stream_bandit.evaluation.result import Evaluation


def render(evaluations: Mapping[str, Evaluation], title: str) -> str:
    """The page for one policy, or for several by name that were scored on the same log."""
    raise NotImplementedError
