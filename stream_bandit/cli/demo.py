import signal
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from stream_bandit.cli.options import as_command, json_flag
from stream_bandit.cli.output import print_result
from stream_bandit.cli.storefronts import kafka_storefront, memory_storefront
from stream_bandit.simulation.demo_loop import Period, run_demo
from stream_bandit.simulation.demo_visitors import PRODUCTS

if TYPE_CHECKING:
    from stream_bandit.simulation.demo_page import PagePeriod

PERIODS = 10
_BAR_PER_CLICK_RATE = 160
_BAR_PER_RANDOM_PAGE = 12


@as_command()
@click.option(
    "--brokers", metavar="HOST:PORT", help="Run on this Kafka, under a new name, not in memory."
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Decides who visits.")
@click.option("--page", is_flag=True, help="Fill a home page of shelves, not a single slot.")
@json_flag
def demo(brokers: str | None, seed: int, page: bool, as_json: bool) -> None:
    """Watch the click rate rise in a simulated shop with delayed clicks.

    Examples:
      stream-bandit demo
      stream-bandit demo --page
      stream-bandit demo --brokers localhost:9092
    """
    if brokers:
        # Unwind on SIGTERM too, so that the learner's process ends with this one.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    from stream_bandit.simulation.demo_page import run_page_demo  # SciPy is slow to import

    forms: dict[bool, tuple[str, Callable[..., Iterable[Any]], Callable[[Any], None]]] = {
        False: ("ridge", run_demo, _narrate),
        True: ("fm", run_page_demo, _narrate_pages),
    }
    model, run, narrate = forms[page]
    front = kafka_storefront(brokers, model, run) if brokers else memory_storefront(seed, model)
    with front as storefront:
        periods = run(storefront, PERIODS, seed)
        if as_json:
            print_result({"periods": [asdict(period) for period in periods]}, as_json)
        else:
            narrate(periods)


def _narrate(periods: Iterable[Period]) -> None:
    print(f"A shop shows each visitor one of {len(PRODUCTS)} products, and clicks come late.")
    print("The bandit starts knowing nothing. These are the click rates:\n")
    print("visitors  random    best  bandit")
    seen = []
    for period in periods:
        seen.append(period)
        rates = f"{period.random:8.1%}{period.best:8.1%}{period.bandit:8.1%}"
        bar = "#" * round(period.bandit * _BAR_PER_CLICK_RATE)
        print(f"{period.visitors:8,}{rates}  {bar}", flush=True)
    late = seen[len(seen) // 2 :]
    clicks = sum(period.bandit for period in late)
    print(
        f"\nIn the second half the bandit got {clicks / sum(p.random for p in late):.1f} times the "
        f"clicks of random choice,\nand {clicks / sum(p.best for p in late):.0%} of those of the "
        "best policy, which knows every visitor's taste."
    )


def _narrate_pages(periods: Iterable[PagePeriod]) -> None:
    print("A home page shows each visitor shelves of cards. Only the cards that are seen count,")
    print("and clicks come late. The bandit starts knowing nothing. Expected clicks on a page:\n")
    print("visitors  random   fixed  bandit")
    seen = []
    for period in periods:
        seen.append(period)
        clicks = f"{period.random:8.3f}{period.fixed:8.3f}{period.bandit:8.3f}"
        bar = "#" * round(period.bandit / seen[0].random * _BAR_PER_RANDOM_PAGE)
        print(f"{period.visitors:8,}{clicks}  {bar}", flush=True)
    late = seen[len(seen) // 2 :]
    total = sum(period.bandit for period in late)
    print(
        f"\nIn the second half the bandit got {total / sum(p.random for p in late):.1f} times the "
        f"clicks of random pages,\nand {total / sum(p.fixed for p in late):.1f} times those of the "
        "editors' fixed order."
    )
