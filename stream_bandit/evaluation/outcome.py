"""What `evaluate` returns."""

from dataclasses import dataclass
from typing import Any

from stream_bandit.evaluation.result import Evaluation
from stream_bandit.telemetry.lift import Lift

FAIR = "back-test of its settings"


@dataclass(frozen=True, kw_only=True)
class Outcome(Evaluation):
    """The evaluation of the policy asked for, and of the others that were scored with it."""

    policy: str  # "uniform", "policy" or "back-test"
    backtest: Evaluation | None  # the fair figure for the settings of a policy that is in sample
    compared: dict[str, Evaluation]  # by the settings that differ
    lift: Lift | None  # as measured, where the log has a split test

    def by_name(self) -> dict[str, Evaluation]:
        fair = {FAIR: self.backtest} if self.backtest else {}
        return {self.policy: self, **fair, **self.compared}

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {
            "backtest": self.backtest and self.backtest.as_dict(),
            "compared": {name: each.as_dict() for name, each in self.compared.items()},
        }

    def report(self, title: str = "Evaluation") -> str:
        """One self-contained HTML page."""
        from stream_bandit.evaluation.report import render

        return render(self.by_name(), title, self.lift)
