from tests.support.cli import run_cli


def assert_learned(periods):
    late = periods[len(periods) // 2 :]
    bandit, random, best = (sum(p[name] for p in late) for name in ("bandit", "random", "best"))
    assert bandit > 1.7 * random
    assert 0.85 * best < bandit <= best


def test_the_click_rate_rises_in_memory():
    periods = run_cli("demo", "--json").json()["periods"]
    assert_learned(periods)
    assert periods[0]["bandit"] < 0.75 * periods[0]["best"]


def test_the_click_rate_rises_on_kafka(brokers):
    assert_learned(run_cli("demo", "--brokers", brokers, "--json").json()["periods"])


def assert_pages_improved(periods):
    late = periods[len(periods) // 2 :]
    bandit, random, fixed = (sum(p[name] for p in late) for name in ("bandit", "random", "fixed"))
    assert bandit > max(1.4 * random, fixed)


def test_pages_get_more_clicks_in_memory():
    assert_pages_improved(run_cli("demo", "--page", "--json").json()["periods"])


def test_pages_get_more_clicks_on_kafka(brokers):
    periods = run_cli("demo", "--page", "--brokers", brokers, "--json").json()["periods"]
    assert_pages_improved(periods)
