"""The factorization machine, River's and Vowpal Wabbit, each set up for the same work."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_bandit import Bandit

OURS = "stream-bandit"
ROWS, SINGLE_ROWS, PEER_ROWS, MENU, SLOTS = 20_000, 4_096, 1_000, 20, 4
BEST = 7


class Entrant(NamedTuple):
    work: Callable[[], int]
    has_learned: Callable[[], bool]


class Log:
    """Contexts of 5 categories and 5 numbers, and items with 2 categories and a number.

    The item `BEST` is clicked far more than the others.
    """

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        categories, numbers = rng.integers(10, size=(ROWS, 5)), rng.normal(size=(ROWS, 5))
        self.contexts = [
            {f"c{at}": f"v{value}" for at, value in enumerate(chosen)}
            | {f"x{at}": value for at, value in enumerate(drawn)}
            for chosen, drawn in zip(categories.tolist(), numbers.tolist(), strict=True)
        ]
        self.features = {
            item: {"genre": f"g{item % 7}", "maker": f"m{item}", "price": item / MENU}
            for item in range(MENU)
        }
        items = rng.integers(MENU, size=ROWS)
        self.items = items.tolist()
        self.clicks = (1.0 * (rng.random(ROWS) < np.where(items == BEST, 0.8, 0.05))).tolist()
        self.rows = list(zip(self.contexts, self.items, self.clicks, strict=True))

    def favours_best(self, scores: Callable[[Any], Any]) -> bool:
        return bool(np.mean([scores(each) for each in self.contexts[:50]], axis=0).argmax() == BEST)


def races(log: Log) -> dict[str, tuple[float, dict[str, Entrant]]]:
    """For each kind of work, the target and who takes part. Choosing comes after learning."""
    own, theirs, fm = _ours(log), _wabbit(log), {"River": _river(log)}
    wabbit = "Vowpal Wabbit"
    return {
        "fm learn a batch": (10, {OURS: own["batch"]} | fm),
        "fm learn one": (10, {OURS: own["learn"]} | fm),
        "fm learn one, logged": (2, {OURS: own["logged"], wabbit: theirs["logged"]} | fm),
        "fm learn one slot": (2, {OURS: own["slot"], wabbit: theirs["slot"]}),
        "ridge learn one slot": (2, {OURS: own["ridge slot"], wabbit: theirs["slot"]}),
        "fm choose one": (2, {OURS: own["choose"], wabbit: theirs["choose"]}),
        "fm rank four": (2, {OURS: own["rank"], wabbit: theirs["rank"]}),
    }


def _ours(log: Log) -> dict[str, Entrant]:
    menu, asked = list(range(MENU)), log.contexts[:PEER_ROWS]

    def learner(learn: Callable[[Bandit], int], model: str = "fm") -> tuple[Bandit, Entrant]:
        bandit = Bandit(model=model, actions=menu, seed=0)
        bandit.stock(log.features)

        def work() -> int:
            count = learn(bandit)
            bandit.choose({}, menu)
            return count

        def means(context: Any) -> list[float]:
            return [mean for mean, _ in bandit.estimate(context).values()]

        return bandit, Entrant(work, lambda: log.favours_best(means))

    def singly(model: str = "fm", **fields: Any) -> Entrant:
        rows = log.rows[: SINGLE_ROWS if model == "fm" else PEER_ROWS]
        return learner(lambda bandit: len([bandit.learn(*row, **fields) for row in rows]), model)[1]

    bandit, batch = learner(
        lambda each: each.learn_many(log.contexts, log.items, log.clicks) or ROWS
    )
    return {
        "batch": batch,
        "learn": singly(),
        "logged": singly(propensity=1 / MENU, candidates=menu),
        "slot": singly(propensity=1 / MENU, position=1),
        "ridge slot": singly("ridge", propensity=1 / MENU, position=1),
        "choose": batch._replace(work=lambda: len([bandit.choose(x, menu) for x in asked])),
        "rank": batch._replace(work=lambda: len([bandit.rank(x, SLOTS, menu) for x in asked])),
    }


def _river(log: Log) -> Entrant:
    from river.facto import FMClassifier

    model = FMClassifier(n_factors=15, seed=0)

    def row(context: Any, item: int) -> dict[str, Any]:
        return context | log.features[item] | {"item": str(item)}

    def scores(context: Any) -> list[float]:
        return [model.predict_proba_one(row(context, item))[True] for item in range(MENU)]

    rows = [(row(context, item), bool(click)) for context, item, click in log.rows[:PEER_ROWS]]
    return Entrant(
        lambda: len([model.learn_one(*each) for each in rows]), lambda: log.favours_best(scores)
    )


def _text(features: dict[str, Any]) -> str:
    pairs = features.items()
    return " ".join(f"{key}{'=' if type(value) is str else ':'}{value}" for key, value in pairs)


def _wabbit(log: Log) -> dict[str, Entrant]:
    """Its examples are written beforehand. A page of `--ccb_explore_adf` counts as SLOTS rows."""
    from vowpalwabbit import Workspace

    single = Workspace("--cb_explore_adf -q UA --quiet")
    paged = Workspace("--ccb_explore_adf -q UA --quiet")
    menu = [f"|Action a{item} {_text(log.features[item])}" for item in range(MENU)]

    def ask(context: Any) -> list[str]:
        return [f"shared |User {_text(context)}", *menu]

    def page(context: Any, slots: list[str]) -> list[str]:
        return [f"ccb {ask(context)[0]}", *(f"ccb action {line}" for line in menu), *slots]

    def top_slot(context: Any) -> list[float]:
        return [chance for _, chance in sorted(paged.predict(page(context, ["ccb slot |"]))[0])]

    lessons, page_lessons = [], []
    for context, item, click in log.rows[:PEER_ROWS]:
        lessons.append(ask(context))
        lessons[-1][1 + item] = f"0:{-click}:{1 / MENU} {menu[item]}"
        costs = [-click] + [0] * (SLOTS - 1)
        slots = [f"ccb slot {(item + at) % MENU}:{c}:{1 / MENU} |" for at, c in enumerate(costs)]
        page_lessons.append(page(context, slots))
    asks = [ask(each) for each in log.contexts[:PEER_ROWS]]
    page_asks = [page(each, ["ccb slot |"] * SLOTS) for each in log.contexts[:PEER_ROWS]]
    logged = Entrant(
        lambda: len([single.learn(each) for each in lessons]),
        lambda: log.favours_best(lambda context: single.predict(ask(context))),
    )
    slot = Entrant(
        lambda: SLOTS * len([paged.learn(each) for each in page_lessons]),
        lambda: log.favours_best(top_slot),
    )
    return {
        "logged": logged,
        "slot": slot,
        "choose": logged._replace(work=lambda: len([single.predict(each) for each in asks])),
        "rank": slot._replace(work=lambda: len([paged.predict(each) for each in page_asks])),
    }
