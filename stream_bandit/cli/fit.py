import logging
from pathlib import Path
from typing import Any

import click

from stream_bandit.cli.connect import (
    LOG_SETTINGS,
    as_the_learner_joins,
    catalogue_paths,
    open_catalogue,
    open_joined,
)
from stream_bandit.cli.learned import learned_by
from stream_bandit.cli.options import as_command, check_output, json_flag, log_or_topics
from stream_bandit.cli.output import print_result
from stream_bandit.settings.bandit import BanditSettings

logger = logging.getLogger(__name__)


@as_command(*LOG_SETTINGS, BanditSettings, shown_defaults={"delay": "inf"})
@log_or_topics
@click.option("--out", type=Path, metavar="FILE", help="Where to write the policy.")
@json_flag
def fit(settings: dict[str, Any], log: list[str], out: Path | None, as_json: bool) -> None:
    """Learn a policy from a log whose rewards are already joined, or from the topics.

    Examples:
      stream-bandit fit clicks.csv --out shop.policy
      stream-bandit fit clicks.csv --catalogue items.csv --model fm --out shop.policy
      stream-bandit fit orders.parquet --action offer --reward price --context 'user_*' --json
      stream-bandit fit --brokers localhost:9092 --name shop --since 2026-03-01 --out shop.policy
    """
    from stream_bandit.pipeline.training import logs

    settings = settings if log else as_the_learner_joins(settings)
    chosen = BanditSettings.pick({"delay": "inf", **settings})
    rows = open_joined(log, settings, all_details=False)
    if out:
        check_output(out, *rows.paths, *catalogue_paths(settings))
    bandit = logs.fit(rows, chosen, open_catalogue(settings, with_topic=not log))
    if out:
        bandit.save(out)
    unused = {"rejected": rows.rejected, "left_out": rows.left_out}
    print_result(learned_by(bandit) | unused, as_json)
    if not out:
        logger.info("the policy was not saved; --out FILE does that")
