"""`evaluate` beside Open Bandit Pipeline, and the simulated shop."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.alone import run_alone
from benchmarks.evaluation import draw_log
from benchmarks.peer_obp import import_obp
from benchmarks.rows import Plan, Row, rates
from stream_bandit import as_log, evaluate
from stream_bandit.evaluation.folds import FOLDS
from stream_bandit.settings.evaluation import DEFAULT_CAP
from stream_bandit.settings.shop import ShopSettings
from stream_bandit.simulation.traffic import Traffic

SIZES = (200_000, 10, 8), (30_000, 100, 32), (200_000, 2, 1)  # rows, actions, features
SHOP_ITEMS, USERS, LEAST_IMPRESSIONS = (10, 50, 250), 20_000, 5e6


def measure(plan: Plan) -> Iterator[Row]:
    for estimate in (_ours, _obp):  # compiling and importing are not timed
        estimate(draw_log(5_000, *SIZES[0][1:], plan.seed))
    for size in SIZES:
        yield _beside_obp(size, plan)
    yield from _growth(plan)
    for items in SHOP_ITEMS:
        yield _simulate(items, plan)


def _ours(log: dict[str, Any]) -> float:
    return evaluate(as_log(*log.values()), "uniform").estimates["snips"].value


def _ours_on(size: tuple[int, int, int], seed: int) -> float:
    return _ours(draw_log(*size, seed))


def _obp(log: dict[str, Any]) -> float:
    """The same reward model and six estimates, but without intervals, which take it far longer."""
    from sklearn.linear_model import Ridge

    ope, rows, actions = import_obp(), len(log["action"]), int(log["action"].max()) + 1
    model = ope.RegressionModel(Ridge(), n_actions=actions)
    predicted = model.fit_predict(**log, n_folds=FOLDS, random_state=0)
    given = {name: log[name] for name in ("reward", "action", "pscore")} | {
        "action_dist": np.full((rows, actions, 1), 1 / actions),
        "estimated_rewards_by_reg_model": predicted,
    }
    estimators = [
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.InverseProbabilityWeighting(),
        ope.InverseProbabilityWeighting(lambda_=DEFAULT_CAP),
        ope.DirectMethod(),
        ope.DoublyRobust(),
        ope.DoublyRobustWithShrinkage(lambda_=100.0),
    ]
    values = [estimator.estimate_policy_value(**given) for estimator in estimators]
    return float(values[0])


def _checked(estimate: Callable[[Any], float], log: dict[str, Any], errors: list[float]) -> int:
    """Note how far the estimate lies from the formula of SNIPS, and return the number of rows."""
    errors.append(abs(estimate(log) - np.average(log["reward"], weights=1 / log["pscore"])))
    return len(log["action"])


def _beside_obp(size: tuple[int, int, int], plan: Plan) -> Row:
    log, errors = draw_log(*size, plan.seed), list[float]()
    runs = {"ours": _ours, "obp": _obp}
    speeds = rates(plan.rounds, {k: partial(_checked, f, log, errors) for k, f in runs.items()})
    _, peak = run_alone(_ours_on, size, plan.seed)
    ours, name = speeds.pop("ours"), f"{size[1]} × {size[2]}"
    return Row("evaluate", name, ours, bool(max(errors) < 1e-9), speeds, peak_megabytes=peak)


def _growth(plan: Plan) -> Iterator[Row]:
    """A row's work grows with the actions, and its reward model's with the features squared."""
    rows, actions, features = 100_000, 10, 8
    larger = {
        "rows": ((10 * rows, actions, features), 1.5),
        "actions": ((rows, 10 * actions, features), 10),
        "features": ((rows, actions, 10 * features), 100),
    }
    usual = draw_log(rows, actions, features, plan.seed)
    for what, (size, target) in larger.items():
        logs, errors = {"usual": usual, "larger": draw_log(*size, plan.seed)}, list[float]()
        runs = {name: partial(_checked, _ours, log, errors) for name, log in logs.items()}
        speeds = rates(plan.rounds, runs)
        ratio, valid = speeds["usual"] / speeds["larger"], bool(max(errors) < 1e-9)
        yield Row(f"×10 {what}, evaluate", "10 × 8", ratio, valid, {}, target, "x", True)


def _simulate(items: int, plan: Plan) -> Row:
    traffic = Traffic(ShopSettings(items=items, users=USERS), plan.seed)
    first, totals = traffic.write({}), []

    def work() -> int:
        totals.append(traffic.write({}))
        return totals[-1].impressions

    speed = rates(plan.rounds, {"ours": work})["ours"]
    valid = 0 < first.click_rate < 1 and all(each.clicks == first.clicks for each in totals)
    return Row("simulate", f"{items} items", speed, valid, target=LEAST_IMPRESSIONS)
