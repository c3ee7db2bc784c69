"""Do the estimates equal those of Open Bandit Pipeline? `scripts/agreement` runs this."""

import sys

import numpy as np

from benchmarks.peer_obp import import_obp
from stream_bandit.evaluation.scored import Scored
from stream_bandit.evaluation.tally import DEFAULT_CAP, Tally
from stream_bandit.ids import IdColumn

ROWS, ACTIONS, LOGS, TOLERANCE = 20_000, 12, 10, 1e-9


def gaps(seed: int) -> dict[str, float]:
    """The relative gap of each estimate, on one log with heavy weights."""
    ope = import_obp()
    random, rows = np.random.default_rng(seed), np.arange(ROWS)
    logger, policy = random.dirichlet(np.ones(ACTIONS), (2, ROWS))
    actions = (logger.cumsum(axis=1)[:, :-1] < random.random((ROWS, 1))).sum(axis=1)
    rates = random.beta(1, 10, (ROWS, ACTIONS))
    model = rates * random.lognormal(0, 0.3, rates.shape)
    rewards = (random.random(ROWS) < rates[rows, actions]).astype(float)
    tally = Tally()
    tally.add(
        Scored(
            actions=IdColumn(list(range(ACTIONS)), actions.astype(np.int32)),
            rewards=rewards,
            times=None,
            weights=None,
            propensities=logger[rows, actions],
            chances=policy[rows, actions],
            predicted=model[rows, actions],
            expected=(policy * model).sum(axis=1),
            forecasts=None,
            unsupported=np.zeros(ROWS),
            shares={},
        )
    )
    ours = tally.result()
    peers = {
        "ips": ope.InverseProbabilityWeighting(),
        "snips": ope.SelfNormalizedInverseProbabilityWeighting(),
        "capped_ips": ope.InverseProbabilityWeighting(lambda_=DEFAULT_CAP),
        "dm": ope.DirectMethod(),
        "dr_unshrunk": ope.DoublyRobust(),
        "dr": ope.DoublyRobustWithShrinkage(lambda_=ours.shrinkage or np.inf),
    }
    given = {
        "reward": rewards,
        "action": actions,
        "pscore": logger[rows, actions],
        "action_dist": policy[:, :, None],
        "estimated_rewards_by_reg_model": model[:, :, None],
    }
    return {
        name: abs(ours.estimates[name].value / peer.estimate_policy_value(**given) - 1)
        for name, peer in peers.items()
    }


def main() -> int:
    found = [gaps(seed) for seed in range(LOGS)]
    worst = {name: np.max([each[name] for each in found]) for name in found[0]}
    for name, gap in worst.items():
        print(f"{name:12} largest relative gap {gap:.1e}")
    return 0 if all(gap < TOLERANCE for gap in worst.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
