from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import stream_bandit
from stream_bandit.cli.connect import (
    LOG_SETTINGS,
    as_the_learner_joins,
    catalogue_paths,
    open_catalogue,
    open_joined,
)
from stream_bandit.cli.options import as_command, check_output, json_flag, log_or_topics
from stream_bandit.cli.output import print_result, print_table, printable
from stream_bandit.cli.status import print_lift
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.evaluation import EvaluationSettings
from stream_bandit.settings.join import JoinSettings

if TYPE_CHECKING:
    from stream_bandit.evaluation.outcome import Outcome
    from stream_bandit.evaluation.result import Estimate


@as_command(
    *LOG_SETTINGS, EvaluationSettings, BanditSettings, shown_defaults={"delay": "window + grace"}
)
@log_or_topics
@click.option(
    "--policy", metavar="FILE|uniform", help="The policy. Without one, the learner is back-tested."
)
@click.option(
    "--compare",
    multiple=True,
    metavar="KEY=VALUE,…",
    help="Also back-test these settings. Repeatable.",
)
@click.option("--report", type=Path, metavar="FILE.html", help="Also write a page with charts.")
@json_flag
def evaluate(
    settings: dict[str, Any],
    log: list[str],
    policy: str | None,
    compare: list[str],
    report: Path | None,
    as_json: bool,
) -> None:
    """Estimate from a log whether a policy would have done better than the one that wrote it.

    Examples:
      stream-bandit evaluate clicks.csv
      stream-bandit evaluate next-week.csv --policy shop.policy --report shop.html
      stream-bandit evaluate clicks.csv --compare strategy=thompson --compare delay=1d,floor=0.05
      stream-bandit evaluate pages.csv --model fm --catalogue items.csv
      stream-bandit evaluate --brokers localhost:9092 --name shop --since 2026-03-01 --json
    """
    from stream_bandit.evaluation.backtests import LEARNER_SETTINGS

    chosen: Any = policy if policy in (None, "uniform") else stream_bandit.load(str(policy))
    settings = settings if log else as_the_learner_joins(settings)
    rows = open_joined(log, settings, policy=chosen)
    if report:
        inputs = *rows.paths, *catalogue_paths(settings), *map(Path, [policy] if policy else [])
        check_output(report, *inputs, flag="--report")
    wanted = {"cap", "held_out", *LEARNER_SETTINGS}
    own = {name: value for name, value in settings.items() if name in wanted}
    if not log:  # these rewards are final only after the join's wait, whatever the delay
        own["window"] = JoinSettings.pick(settings).window
    items = open_catalogue(settings, with_topic=not log)
    outcome = stream_bandit.evaluate(rows, chosen, compare=compare, catalogue=items, **own)
    if report:
        report.write_text(outcome.report(f"Evaluation on {rows.name}"), encoding="utf-8")
    unused = {"rejected": rows.rejected, "left_out": rows.left_out}
    if as_json:
        print_result(outcome.as_dict() | unused, as_json)
    else:
        _print(outcome, unused)


def _print(outcome: Outcome, unused: dict[str, int]) -> None:
    from stream_bandit.evaluation.result import NAMES

    if lift := outcome.lift:
        print("Measured in the split test:")
        print_lift(lift)
        print(f"- {lift.caveat}\n" if lift.caveat else "")
        print("Estimated for the policy:")
    print(printable(outcome.summary))
    if outcome.backtest:
        print("NOT A FAIR ESTIMATE: the policy is scored in sample, on rows that it learned from.")
        print(printable(f"The fair back-test of its settings: {outcome.backtest.summary}"))
    for caveat in outcome.caveats:
        print(printable(f"- {caveat}"))
    print()
    rows: list[tuple[object, ...]]
    rows = [(name, *_ends(each), NAMES[name]) for name, each in outcome.estimates.items()]
    rows.append(("logged", *_ends(outcome.logged), "what the logging policy earned"))
    if outcome.disappointment:
        meaning = "what the policy expects, less dr"
        rows.append(("disappointment", *_ends(outcome.disappointment), meaning))
    print_table(rows, ("estimate", "value", "low", "high", "(95% intervals)"))
    if outcome.slots:
        print()
        slots = outcome.slots_by_name().items()
        rows = [(name, *_ends(slot.policy), slot.logged.value) for name, slot in slots]
        if page := outcome.page:
            rows.append(("whole page, by dr", *_ends(page.policy), page.logged.value))
        print_table(rows, ("slot", "ncis", "low", "high", "logged"))
    if len(policies := outcome.by_name()) > 1:
        print()
        print_table(
            [(name, *_ends(each.headline), each.verdict) for name, each in policies.items()],
            ("policy", "dr", "low", "high", "against the logging policy"),
        )
    if outcome.compared:
        print("The best of several is flattered by luck: confirm it on later rows.")
    print()
    facts = {
        "rows": outcome.rows,
        **unused,
        "effective_sample_size": outcome.effective_sample_size,
        "unsupported": f"{outcome.unsupported:.1%}",
    }
    print_result(facts, as_json=False)


def _ends(estimate: Estimate) -> tuple[float, float, float]:
    return float(estimate.value), float(estimate.low), float(estimate.high)
