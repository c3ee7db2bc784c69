"""`stream-bandit dead-letters`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from stream_bandit.cli.connect import connect, schemas_of
from stream_bandit.cli.options import as_command, check_output, json_flag
from stream_bandit.cli.output import print_result, print_table
from stream_bandit.errors import InputError
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import ConnectionSettings, TopicSettings


@as_command(ConnectionSettings, TopicSettings, SchemaSettings)
@click.option("--out", type=Path, metavar="FILE", help="Write them as JSON Lines, to repair.")
@click.option(
    "--resend", type=Path, metavar="FILE", help="Send a repaired file to the input topics."
)
@click.option("--decode", is_flag=True, help="With --out, write Avro and the like as JSON.")
@json_flag
def dead_letters(
    settings: dict[str, Any], out: Path | None, resend: Path | None, decode: bool, as_json: bool
) -> None:
    """Count the records that were not learned from, write them out, or send them again.

    Example: stream-bandit dead-letters --brokers localhost:9092 --name shop --out letters.jsonl
    """
    from stream_bandit.pipeline.decoding.dead_letters import decoded, read_dead_letters
    from stream_bandit_connectors.files.history import letters

    if out and resend:
        raise InputError("give --out or --resend, not both")
    schemas = schemas_of(settings) if decode else None
    if schemas and not (out and (schemas.schema_registry or schemas.decoder)):
        raise InputError("--decode needs --out, and --schema-registry or --decoder")
    if out:
        check_output(out)
    topics = TopicSettings.pick(settings)
    repaired = letters.read_file(resend, time.time()) if resend else None
    with connect(settings) as broker:
        if repaired is not None:
            print_result(letters.resend(broker, topics, repaired), as_json)
            return
        with closing(read_dead_letters(broker, topics)) as found:
            shown = decoded(found, schemas) if schemas else found
            groups = letters.tally(letters.writing(shown, out) if out else shown)
    if as_json:
        total = sum(group.count for group in groups)
        print_result({"dead_letters": total, "groups": [vars(group) for group in groups]}, True)
    elif groups:
        print_table([list(vars(group).values()) for group in groups], list(vars(groups[0])))
    else:
        print_result({"dead_letters": 0}, False)
