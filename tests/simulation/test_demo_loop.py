from stream_bandit.simulation.demo_loop import WINDOW_TICKS, run_demo


class AlwaysBoots:
    def __init__(self):
        self.now, self.delays = 0, []

    def show(self, context, products):
        return self.now, "boots"

    def click(self, impression):
        self.delays.append(self.now - impression)

    def tick(self):
        self.now += 1


def test_clicks_come_late_but_within_the_window():
    storefront = AlwaysBoots()
    list(run_demo(storefront, periods=2, seed=0))
    assert 0 < min(storefront.delays) < max(storefront.delays) < WINDOW_TICKS


def test_ignoring_the_context_gains_nothing_on_random():
    for period in run_demo(AlwaysBoots(), periods=3, seed=0):
        assert abs(period.bandit - period.random) < 0.03 < period.best - period.random
