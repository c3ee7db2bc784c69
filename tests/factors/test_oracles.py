"""The kernels beside River's factorization machine and a plain Kalman step."""

import numpy as np
from river import facto, optim

from stream_bandit import Bandit
from stream_bandit.compiled import kernel
from stream_bandit.factors import layout, terms
from stream_bandit.factors.layout import MEAN, ROOT
from stream_bandit.factors.predict import _pool, resolve
from stream_bandit.factors.scales import reward_scale
from stream_bandit.factors.train import EVIDENCE
from stream_bandit.features.batch import ContextBatch
from tests.support.histories import PROBE
from tests.support.shop import Shop


def sides_of(bandit, context, item, shelf):
    """For each side, the x of each term by its place."""
    table, batch = bandit.machine.current(exact=True), ContextBatch.build([context])[0]
    rows = (
        terms.of_features(batch, layout.CONTEXT_CATEGORY, None),
        bandit.item_terms.of([item], bandit.catalogue),
        terms.of_ids([shelf], layout.SHELF),
    )
    return table, [dict(zip(*resolve(table, row), strict=True)) for row in rows]


def test_the_same_weights_give_rivers_predictions():
    shop, bandit = Shop(), Bandit(model="fm", loss="squared")
    bandit.stock(shop.features)
    bandit.learn_many(*shop.log(2_000), shelves=["new", "hits"] * 1_000)
    for item, context in enumerate(shop.contexts(20)):
        table, sides = sides_of(bandit, context, item, "hits")
        means = table.beliefs[:, MEAN].astype(float)
        river = facto.FMRegressor(n_factors=layout.WIDTH - 1)
        river.latents.update(enumerate(means[:, 1:]))
        # River also pairs the terms within one side.
        within = sum(map(river.predict_one, sides))
        river.weights.update(enumerate(means[:, 0]))
        river.intercept = means[layout.BIAS, 0]
        score = river.predict_one(sides[0] | sides[1] | sides[2]) - within
        offset, unit, _ = reward_scale(table.stats, table.meter)
        ours = bandit._forecast(context, [("hits", [item])]).means
        np.testing.assert_allclose(ours, offset + unit * score, atol=1e-6)


def test_its_loss_is_no_worse_than_rivers():
    shop, bandit = Shop(1), Bandit(model="fm")
    log, (contexts, items, _) = shop.log(4_000), shop.log(1_000)
    bandit.stock(shop.features)
    bandit.learn_many(*log)
    river = facto.FMClassifier(15, optim.SGD(0.03), optim.SGD(0.05), seed=0)

    def row(context, item):
        return context | shop.features[item] | {"item": str(item)}

    for context, item, click in zip(*log, strict=True):
        river.learn_one(row(context, item), bool(click))
    truth, pairs = (
        np.array(list(map(shop.chance, contexts, items, strict=True))),
        zip(contexts, items, strict=True),
    )
    forecasts = np.array(
        [(bandit.bounds(c, [i])[i][1], river.predict_proba_one(row(c, i))[True]) for c, i in pairs]
    )
    ours, rivers = -(truth @ np.log(forecasts) + (1 - truth) @ np.log(1 - forecasts))
    assert 0.9 * rivers < ours < rivers


def test_a_row_is_one_kalman_step():
    bandit = Bandit(model="fm", loss="squared")
    bandit.learn_many(*Shop(items=3).log(layout.EPISODE), shelves=["hits"] * layout.EPISODE)
    before = bandit.machine.settled()
    beliefs, residual = before.beliefs.astype(float), before.meter[layout.RESIDUAL]
    bandit.learn(PROBE, 1, 0.7, shelf="hits")
    table, sides = sides_of(bandit, PROBE, 1, "hits")
    sums = [sum(x * beliefs[place, MEAN, 1:] for place, x in side.items()) for side in sides]
    gradients, score = {layout.BIAS: np.eye(layout.WIDTH)[0]}, beliefs[layout.BIAS, MEAN, 0]
    for side, own in zip(sides, sums, strict=True):
        others = sum(sums) - own
        gradients |= {place: x * np.append(1, others) for place, x in side.items()}
        score += own @ others / 2 + sum(x * beliefs[place, MEAN, 0] for place, x in side.items())
    covariances = {place: beliefs[place, ROOT:].T @ beliefs[place, ROOT:] for place in gradients}
    offset, unit, _ = reward_scale(table.stats, table.meter)
    total = sum(g @ covariances[place] @ g for place, g in gradients.items())
    total += residual / table.meter[layout.GAIN] ** 2
    for place, gradient in gradients.items():
        gain, after = covariances[place] @ gradient, table.beliefs[place]
        mean = beliefs[place, MEAN] + gain * ((0.7 - offset) / unit - score) / total
        np.testing.assert_allclose(after[MEAN], mean, atol=1e-6)
        covariance = covariances[place] - EVIDENCE * np.outer(gain, gain) / total
        np.testing.assert_allclose(after[ROOT:].T @ after[ROOT:], covariance, atol=1e-6)


def test_a_contexts_covariances_are_pooled():
    @kernel
    def pool(beliefs, places, xs, pooled):
        _pool(beliefs, places, xs, 0, len(xs), pooled)

    beliefs = np.random.default_rng(0).normal(size=(3, layout.VECTORS, layout.WIDTH)).astype("f")
    pooled = np.ones((layout.WIDTH, layout.WIDTH), "f")
    pool(beliefs, np.array([2, layout.ABSENT, 0], np.int32), np.array([-0.5, 0, 2]), pooled)
    first, _, last = beliefs[:, ROOT:]
    np.testing.assert_allclose(pooled, 4 * first.T @ first + last.T @ last / 4, atol=1e-4)
