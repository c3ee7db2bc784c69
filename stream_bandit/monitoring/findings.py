"""What is wrong, and what to do about it."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from stream_bandit.charts.scales import number, percent
from stream_bandit.monitoring.figures import Figures
from stream_bandit.pipeline.operators.control import Orders
from stream_bandit.pipeline.operators.split import Split
from stream_bandit.telemetry.lift import Lift
from stream_bandit.times import format_duration

# The alert rules have the same limits.
LAG_SECONDS = 60
LATE_SHARE, ORPHAN_SHARE, REJECTED_SHARE = 0.02, 0.1, 0.01
DRIFT_SECONDS = 3600
_EXAMPLES_WITHOUT_ANY_REWARD = 100
_REWARDS_MISSED = 30  # expected at the usual rate, and none came


class Finding(NamedTuple):
    """A problem stops the policy from learning rightly; a warning deserves a look."""

    level: Literal["problem", "warning", "note"]
    code: str
    what: str
    advice: str


NEVER_STARTED = Finding(
    "problem",
    "never_started",
    "No learner has published a snapshot, so clients choose evenly.",
    "Check --name, and start `stream-bandit run` with it.",
)


def about(seconds: float) -> str:
    """
    >>> about(0.3), about(95), about(4000), about(400_000)
    ('0s', '95s', '67m', '5d')
    """
    unit, size = next(
        (each for each in (("d", 86_400), ("h", 3600), ("m", 60)) if seconds >= 2 * each[1]),
        ("s", 1),
    )
    return f"{seconds / size:,.0f}{unit}"


def findings_of(figures: Figures) -> Iterator[Finding]:
    yield from _of_learner(figures)
    yield from _of_rewards(figures)
    yield from _of_refusals(figures)
    yield from _of_gate(figures)
    drift = figures.telemetry.drift
    if drift.at is not None and (ago := max(figures.now - drift.at, 0)) < DRIFT_SECONDS:
        yield Finding(
            "warning",
            "drift",
            f"Rewards {'rose above' if drift.rose else 'fell below'} the model's forecast "
            f"{about(ago)} ago.",
            "Look for a release, a campaign or broken tracking. If the change is real and old "
            "data misleads, learn anew with --half-life; if it is a fault, roll back.",
        )


def findings_of_split(lift: Lift | None, split: Split | None) -> Iterator[Finding]:
    """Only of a test that is under way."""
    if split is None or split.share >= 1:
        return
    if lift is None or lift.test != split.test:
        yield Finding(
            "note",
            "split_waiting",
            f"Test {split.test} gives the bandit {percent(split.share)} of the units, and has no "
            "examples of both arms yet.",
            "They come after the delay, from calls that give `unit`"
            + (" and `own`." if split.baseline == "own" else "."),
        )
        return
    if lift.verdict == "worse":
        advice = "If it has had time to learn, lower its share with `stream-bandit split`."
        yield Finding("warning", "below_baseline", lift.summary, advice)
    if lift.caveat:
        advice = (
            "See that both arms are shown and logged alike, and whether one brings more visits."
        )
        yield Finding("warning", "unbalanced_arms", lift.caveat, advice)


def findings_of_orders(orders: Orders, now: float) -> Iterator[Finding]:
    if pin := orders.pin:
        yield Finding(
            "note",
            "pinned",
            f"Version {pin.version} was pinned {about(max(now - pin.at, 0))} ago, so clients do "
            "not use what is learned.",
            "`stream-bandit unpin` lets them follow the learner again.",
        )
    if orders.promoted:
        yield Finding(
            "note",
            "promoted",
            f"Clients follow the shadow {orders.promoted}, and these figures are its own.",
            "Keep that learner running.",
        )


def _of_gate(figures: Figures) -> Iterator[Finding]:
    if (gate := figures.gate) is None:
        return
    if gate.held is None:
        what = f"The gate is on, and has passed version {gate.approved}."
        yield Finding("note", "gate", what, "Clients get a newer one once it is judged.")
    else:
        yield Finding(
            "warning",
            "gate_holding",
            f"The gate holds back version {gate.held}, which earns an estimated "
            f"{number(abs(gate.shortfall))} less an impression than version {gate.approved}.",
            "Look for bad events, and rebuild without them with replay --skip. To serve it "
            "anyway, pin it or restart the learner without --gate.",
        )


def _of_learner(figures: Figures) -> Iterator[Finding]:
    pulse = figures.telemetry.pulse
    if figures.stalled:
        yield Finding(
            "problem",
            "stalled",
            f"The learner was last heard from {about(figures.silence)} ago. Clients keep the last "
            "policy, and grow more cautious.",
            "Read the logs of `stream-bandit run`, and start it again: it resumes from the topics.",
        )
    if pulse.holding_back:
        yield Finding(
            "problem",
            "holding_back",
            "Rewards arrive but match no impression, so the learner holds back.",
            "Check that the two topics belong together and use the same ids. Name other id fields "
            "with --fields impression.id=NAME,reward.id=NAME.",
        )
    elif pulse.lag.seconds > LAG_SECONDS and not figures.stalled:
        yield Finding(
            "problem",
            "lagging",
            f"{pulse.lag.events:,} impressions are due and not learned; the oldest has been due "
            f"for {about(pulse.lag.seconds)}.",
            "After a start or a backfill, wait. If the number grows, check that a decoder runs, "
            "and add workers with --stage decoder.",
        )
    if pulse.frozen:
        advice = "Run with a finite --delay to go on learning."
        yield Finding("note", "frozen", "The policy is frozen: its delay is inf.", advice)


def _of_rewards(figures: Figures) -> Iterator[Finding]:
    telemetry, examples = figures.telemetry, figures.examples
    if telemetry.pulse.holding_back:
        return
    if not examples and not figures.stalled:
        yield Finding(
            "note",
            "waiting",
            f"Nothing is learned yet, and {figures.counts['pending']:,} impressions wait.",
            f"An impression is learned once it is {format_duration(telemetry.pulse.delay)} old.",
        )
    elif rewards_are_missing(figures):
        count = examples - telemetry.rewarded_through
        yield Finding(
            "problem",
            "no_rewards",
            f"No reward has matched the last {count:,} examples: they were learned with the "
            "default reward.",
            "Check the service that sends rewards, its topic and its ids. Then rebuild without "
            "that stretch, with replay --skip.",
        )


def rewards_are_missing(figures: Figures) -> bool:
    telemetry = figures.telemetry
    unrewarded = figures.examples - telemetry.rewarded_through
    if not telemetry.rewarded_through:
        return unrewarded >= _EXAMPLES_WITHOUT_ANY_REWARD
    usual = min(telemetry.matched_rewards / telemetry.rewarded_through, 1)
    return unrewarded * usual >= _REWARDS_MISSED


def _of_refusals(figures: Figures) -> Iterator[Finding]:
    if not (recent := figures.recent()):
        return
    late, orphans, rejected = (recent[n] for n in ("late_rewards", "orphan_rewards", "rejected"))
    rewards = max(recent["rewards"], late + orphans)
    window = figures.telemetry.pulse.window
    if late > LATE_SHARE * rewards:
        needed = format_duration(math.ceil(figures.counts["window_needed"]))
        yield Finding(
            "warning",
            "late_rewards",
            f"{late:,.0f} recent rewards ({percent(late / rewards)}) missed the window of "
            f"{format_duration(window)}, and were not learned.",
            f"--window {needed} would have caught them. A new window must be learned anew: "
            "start a learner with it and --shadow LABEL, and promote that.",
        )
    if orphans > ORPHAN_SHARE * rewards:
        slowest = figures.delay_within(0.99) or 0
        yield Finding(
            "warning",
            "orphan_rewards",
            f"{orphans:,.0f} recent rewards ({percent(orphans / rewards)}) matched no impression.",
            f"Some come long after it: --window {format_duration(slowest)} would catch 99%."
            if slowest > 2 * window
            else "Check that every impression is logged, with the id that its reward has; "
            "`stream-bandit dead-letters` shows them.",
        )
    if rejected > REJECTED_SHARE * (records := recent["examples"] + rewards + rejected):
        yield Finding(
            "warning",
            "rejected",
            f"{rejected:,.0f} recent records ({percent(rejected / records)}) were rejected.",
            "`stream-bandit dead-letters` says why. Mend the producer, then --resend them.",
        )
