from pathlib import Path
from typing import Annotated, Any

import typer

from stream_bandit.cli.options import JsonFlag, check_output, with_settings
from stream_bandit.cli.output import print_result
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.columns import ColumnSettings


@with_settings(ColumnSettings, BanditSettings, shown_defaults={"delay": "inf"})
def fit(
    log: Annotated[
        Path, typer.Argument(metavar="LOG", help="CSV, TSV, JSON Lines or Parquet, with rewards.")
    ],
    settings: dict[str, Any],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write the policy.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn a policy from a log whose rewards are already joined.

    Examples:
      stream-bandit fit clicks.csv --out shop.policy
      stream-bandit fit orders.parquet --action offer --reward price --context 'user_*' --json
    """
    from stream_bandit_connectors import files

    if out:
        check_output(out, log)
    fitted = files.fit(log, **settings)
    if out:
        fitted.bandit.save(out)
    summary = fitted.bandit.summary()
    shown = ("examples", "actions", "features", "reward_sum", "optimism", "dropped_fields")
    values = {name: getattr(summary, name) for name in shown}
    print_result({**values, "rejected": fitted.rejected}, as_json)
