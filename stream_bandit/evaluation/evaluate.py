"""Would this policy have done better? From a log and a policy to the answer."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Literal

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError, quote
from stream_bandit.evaluation.arrange import arrange
from stream_bandit.evaluation.backtests import (
    LEARNER_SETTINGS,
    WAIT_SETTINGS,
    Backtest,
    variants_of,
)
from stream_bandit.evaluation.blocks import blocks
from stream_bandit.evaluation.flattery import flattery
from stream_bandit.evaluation.outcome import FAIR, Outcome
from stream_bandit.evaluation.overlap import Seen, seen_by
from stream_bandit.evaluation.policies import Fixed, Items, Learner, Policy, Uniform
from stream_bandit.evaluation.result import Evaluation
from stream_bandit.evaluation.scoring import score
from stream_bandit.evaluation.split import SplitLog
from stream_bandit.evaluation.spool import Spool
from stream_bandit.evaluation.survey import Survey
from stream_bandit.evaluation.tally import Tally
from stream_bandit.features import vocabulary
from stream_bandit.features.joined import Joined
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.settings.evaluation import EvaluationSettings
from stream_bandit.settings.join import JoinSettings
from stream_bandit.telemetry.lift import lift_of

logger = logging.getLogger(__name__)


def evaluate(
    log: Iterable[Joined],
    policy: Bandit | Literal["uniform"] | None = None,
    *,
    compare: Iterable[str | Mapping[str, Any]] = (),
    catalogue: Items = None,
    **settings: Any,
) -> Outcome:
    """Estimate what `policy` would have earned on a log, and compare it with the logging policy.

    With no policy, back-test a learner that has `settings`. Each entry of `compare` changes some
    of those settings for one more back-test. `catalogue` gives items their features, as
    `Bandit.stock` does. The log is read once, and the policy is not changed.

    >>> from stream_bandit import as_log
    >>> log = as_log([{}] * 400, ["boots", "coat"] * 200, [1, 0] * 200, [0.5] * 400)
    >>> evaluate(log, "uniform").estimates["ips"].value
    0.5
    >>> evaluate(log).verdict
    'better'
    """
    refuse_unknown(settings, BanditSettings, JoinSettings, EvaluationSettings)
    if not (policy is None or isinstance(policy, Bandit) or policy == "uniform"):
        raise InputError(f'policy is {quote(policy)}, expected a Bandit, "uniform" or None')
    asked, own = EvaluationSettings.pick(settings), Backtest.of(settings)
    variants = {name: Backtest.of(settings | each) for name, each in variants_of(compare).items()}
    name = "back-test" if policy is None else "policy" if isinstance(policy, Bandit) else policy
    backtests: dict[str, Backtest] = {name: own} if policy is None else {}
    _warn_of_idle(settings, policy is None or bool(variants))
    # A log that the caller holds in memory costs nothing more to keep.
    memory = math.inf if isinstance(log, Sequence) else None
    with closing(Spool(memory)) as spool, closing(Spool(memory)) as arranged, _warning_once():
        survey, split = Survey(), SplitLog(_checked(log))
        for block in blocks(split):
            survey.add(block)
            spool.add(block)
        if not survey.rows:
            raise InputError(". ".join(["the log has no rows to evaluate", *split.notes()]))
        seen = seen_by(policy, spool, survey) if isinstance(policy, Bandit) else Seen()
        if asked.held_out:
            seen = seen._replace(unchecked=0)
        reused = 0
        if survey.paged or survey.shelved:
            reused = arrange(spool, survey, into=arranged)
            spool.close()
            spool, survey = arranged, Survey()
            for block in spool:
                survey.add(block)
        policies: dict[str, Policy] = {}
        hash_features, fixed = own.settings.hash_features, None
        if isinstance(policy, Bandit):
            policies[name] = fixed = Fixed(policy, survey, catalogue)
            hash_features = hash_features or policy.settings.hash_features
            if seen.share:
                known = policy.provenance.join | settings
                waits = {key: known[key] for key in WAIT_SETTINGS & known.keys()}
                backtests[FAIR] = Backtest.of(vars(policy.settings) | waits)
        elif policy:
            policies[name] = Uniform(survey.actions)
        backtests |= variants
        learners = _learners(backtests, spool, survey, catalogue)
        policies |= learners
        tallies = {each: Tally(asked.cap, survey.origin) for each in policies}
        for scored in score(spool, survey, list(policies.values()), hash_features):
            for tally, part in zip(tallies.values(), scored, strict=True):
                tally.add(part)
        flattered = 0.0
        if fixed and seen.unchecked and tallies[name].result().verdict == "better":
            flattered = flattery(fixed, seen.unchecked, spool, survey)
    results: dict[str, Evaluation] = {}
    for each, tally in tallies.items():
        result = tally.result(
            estimated_propensities=survey.rows_with_propensity < survey.rows,
            in_sample=bool(seen.share) and each == name,
            flattery=flattered if each == name else 0.0,
        )
        notes = backtests[each].notes(survey, learners[each].learned) if each in learners else []
        notes += _on_slots(survey, reused) + split.notes()
        if each == name:
            notes += _on_overlap(seen, flattered)
        results[each] = replace(result, caveats=[*_lacking(survey), *result.caveats, *notes])
    first, fair = results.pop(name), results.pop(FAIR, None)
    lift = lift_of(split.tests)
    return Outcome(**vars(first), policy=name, backtest=fair, compared=results, lift=lift)


@contextmanager
def _warning_once() -> Iterator[None]:
    """Each of the models would name the same dropped field."""
    said: Counter[str] = Counter()

    def is_new(record: logging.LogRecord) -> bool:
        said[record.getMessage()] += 1
        return said[record.getMessage()] == 1

    vocabulary.logger.addFilter(is_new)
    try:
        yield
    finally:
        vocabulary.logger.removeFilter(is_new)


def _checked(log: Any) -> Iterator[Joined]:
    for chunk in log if isinstance(log, Iterable) else [log]:
        if not isinstance(chunk, Joined):
            raise InputError(
                f"the log is a {type(log).__name__}; make one from arrays or a table with "
                "stream_bandit.as_log, or from a path with stream_bandit_connectors.files.open_log"
            )
        yield chunk


def _learners(
    backtests: Mapping[str, Backtest], log: Spool, survey: Survey, catalogue: Items
) -> dict[str, Learner]:
    for name in backtests.keys() - {FAIR}:  # nobody asked for that one, so it makes do
        backtests[name].check(survey)
    if backtests and survey.timed and not survey.in_time_order:
        log.sort(survey.sample_times)
    return {
        name: Learner(each.settings, each.lag, log, survey, catalogue)
        for name, each in backtests.items()
    }


def _warn_of_idle(settings: Mapping[str, Any], backtests: bool) -> None:
    used = LEARNER_SETTINGS if backtests else {"hash_features", *WAIT_SETTINGS}
    if idle := sorted(settings.keys() - used - {"cap", "held_out"}):
        logger.warning("ignoring %s, which nothing in this evaluation uses", ", ".join(idle))


def _on_overlap(seen: Seen, flattered: float) -> list[str]:
    if seen.unchecked:
        note = (
            "This is fair only if the policy learned from none of these rows, which is not known "
            f"of {seen.unchecked:,} of its examples."
        )
        if flattered:
            note += f" If it did, the estimates may be about {flattered:.2g} too high."
        return [note]
    return [f"It learned from about {seen.share:.0%} of the rows."] if 0 < seen.share < 0.95 else []


def _on_slots(survey: Survey, reused: int) -> list[str]:
    notes = []
    if reused:
        notes.append(f"{reused:,} rows count as having no page, since theirs has a slot twice.")
    if survey.slotted and not survey.paged:
        notes.append(
            "The log has no page ids, so each slot is scored on its own, and its propensity is "
            "read as the item's chance of that position, whatever came before."
        )
    if survey.shelved:
        notes.append(
            "Each shelf stays where it was logged, and the policy chooses its cards: the log "
            "does not tell which other shelves were on offer."
        )
    return notes


def _lacking(survey: Survey) -> list[str]:
    if not (lacking := survey.rows - survey.rows_with_propensity):
        return []
    rows = "The log has" if lacking == survey.rows else f"{lacking:,} of {survey.rows:,} rows have"
    return [
        f"{rows} no propensities, which every estimate but dm needs, "
        "so they were estimated from the contexts, cross-fitted."
    ]
