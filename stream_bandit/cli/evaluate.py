from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import stream_bandit
from stream_bandit.cli.options import JsonFlag, check_output, with_settings
from stream_bandit.cli.output import print_result, print_table, printable
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.evaluation import EvaluationSettings
from stream_bandit.settings.join import JoinSettings

if TYPE_CHECKING:
    from stream_bandit.evaluation.outcome import Outcome
    from stream_bandit.evaluation.result import Estimate


@with_settings(
    ColumnSettings,
    EvaluationSettings,
    BanditSettings,
    JoinSettings,
    shown_defaults={"delay": "window + grace"},
)
def evaluate(
    log: Annotated[
        list[str],
        typer.Argument(metavar="LOG", help="Files, folders or globs of a joined log, or -."),
    ],
    settings: dict[str, Any],
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|uniform", help="The policy. Without one, the learner is back-tested."
        ),
    ] = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE,…", help="Also back-test these settings. Repeatable."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Estimate from a log whether a policy would have done better than the one that wrote it.

    Examples:
      stream-bandit evaluate clicks.csv
      stream-bandit evaluate next-week.csv --policy shop.policy --report shop.html
      stream-bandit evaluate clicks.csv --compare strategy=thompson --compare delay=1d,floor=0.05
    """
    from stream_bandit_connectors import files

    chosen: Any = policy if policy in (None, "uniform") else stream_bandit.load(str(policy))
    rows = files.open_log(log, **_among(settings, ColumnSettings))
    if report:
        check_output(report, *rows.paths, *map(Path, [policy] if policy else []), flag="--report")
    own = _among(settings, EvaluationSettings, BanditSettings, JoinSettings)
    outcome = stream_bandit.evaluate(rows, chosen, compare=compare or (), **own)
    if report:
        report.write_text(outcome.report(f"Evaluation on {rows.name}"), encoding="utf-8")
    if as_json:
        print_result(outcome.as_dict() | {"rejected": rows.rejected}, as_json)
    else:
        _print(outcome, rows.rejected)


def _among(settings: dict[str, Any], *groups: Any) -> dict[str, Any]:
    names = {setting.name for group in groups for setting in group.declared()}
    return {name: value for name, value in settings.items() if name in names}


def _print(outcome: "Outcome", rejected: int) -> None:
    from stream_bandit.evaluation.result import ESTIMATORS

    print(printable(outcome.summary))
    if outcome.backtest:
        print("NOT A FAIR ESTIMATE: the policy is scored in sample, on rows that it learned from.")
        print(printable(f"The fair back-test of its settings: {outcome.backtest.summary}"))
    for caveat in outcome.caveats:
        print(printable(f"- {caveat}"))
    print()
    rows = [(name, *_ends(each), ESTIMATORS[name]) for name, each in outcome.estimates.items()]
    rows.append(("logged", *_ends(outcome.logged), "what the logging policy earned"))
    if outcome.disappointment:
        meaning = "what the policy expects, less dr"
        rows.append(("disappointment", *_ends(outcome.disappointment), meaning))
    print_table(rows, ("estimate", "value", "low", "high", "(95% intervals)"))
    if len(policies := outcome.by_name()) > 1:
        print()
        print_table(
            [(name, *_ends(each.headline), each.verdict) for name, each in policies.items()],
            ("policy", "dr", "low", "high", "against the logging policy"),
        )
    print()
    facts = {
        "rows": outcome.rows,
        "rejected": rejected,
        "effective_sample_size": outcome.effective_sample_size,
        "unsupported": f"{outcome.unsupported:.1%}",
    }
    print_result(facts, as_json=False)


def _ends(estimate: "Estimate") -> tuple[float, float, float]:
    return float(estimate.value), float(estimate.low), float(estimate.high)
