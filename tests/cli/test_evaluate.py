import pandas as pd
import pytest

from stream_bandit import Bandit
from tests.support.cli import run_cli
from tests.support.kafka import fresh_name
from tests.support.logs import Visits


@pytest.fixture
def clicks(tmp_path):
    visits, path = Visits.drawn(3000), tmp_path / "clicks.csv"
    roles = {"action": visits.actions, "reward": visits.rewards, "time": visits.times}
    table = pd.DataFrame(visits.contexts, columns=list("abcd"))
    table.assign(**roles, propensity=visits.propensities).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("name", "ips", "snips", "effective"),
    [
        ("open-bandit/random-men.csv", 0.0046, 0.0046, 10_000),
        ("open-bandit/thompson-men.csv", 0.00300863, 0.00318942, 655.7),
        ("vw/dsjson_cb.json", 0.15345268, 0.16901408, None),
    ],
)
def test_the_value_of_uniform_on_real_logs(shared_data, name, ips, snips, effective):
    found = run_cli("evaluate", shared_data / name, "--policy", "uniform", "--json").json()
    assert found["estimates"]["ips"]["value"] == pytest.approx(ips, abs=1e-8)
    assert found["estimates"]["snips"]["value"] == pytest.approx(snips, abs=1e-8)
    if effective:
        assert found["effective_sample_size"] == pytest.approx(effective, abs=0.05)
        assert found["estimates"]["dr"]["low"] < 0.0046 < found["estimates"]["dr"]["high"]


def test_a_fitted_policy_on_its_own_log_is_marked_in_text_and_json(clicks, tmp_path):
    run_cli("fit", clicks, "--out", policy := tmp_path / "shop.policy")
    text = run_cli("evaluate", clicks, "--policy", policy)
    assert text.status == 0
    assert text.out.startswith("Cannot tell: the policy learned from these very rows")
    assert "The fair back-test of its settings: Better" in text.out
    found = run_cli("evaluate", clicks, "--policy", policy, "--json").json()
    assert found["in_sample"]
    assert found["backtest"]["estimates"]["dr"]["value"] < found["estimates"]["dr"]["value"]


def test_held_out_vouches_for_the_rows_that_a_sample_cannot_clear(clicks, tmp_path):
    visits, policy = Visits.drawn(2000, seed=1), Bandit(delay="inf")
    contexts = pd.DataFrame(visits.contexts, columns=list("abcd"))
    policy.learn_many(contexts, visits.actions, visits.rewards)
    policy.save(path := tmp_path / "shop.policy")
    command = "evaluate", clicks, "--policy", path, "--json"
    assert "not known of 16 of" in run_cli(*command).json()["caveats"][-1]
    assert run_cli(*command, "--held-out").json()["caveats"] == []


def test_a_back_test_of_several_settings_with_a_report(clicks, tmp_path):
    flags = "--compare", "half-life=1h", "--report", tmp_path / "page.html", "--json"
    found = run_cli("evaluate", clicks, *flags).json()
    assert (found["policy"], found["verdict"]) == ("back-test", "better")
    assert found["compared"]["half_life=1h"]["estimates"].keys() == found["estimates"].keys()
    assert "half_life=1h" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_report_cannot_overwrite_the_log(clicks):
    outcome = run_cli("evaluate", clicks, "--report", clicks)
    assert outcome.status == 2
    assert "--report is" in outcome.err


@pytest.mark.kafka
def test_topics_give_the_estimates_of_the_log_that_was_sent(clicks, brokers):
    topics = "--brokers", brokers, "--name", fresh_name()
    assert run_cli("send", clicks, *topics).status == 0
    sent, read = (run_cli("evaluate", *log, "--json").json() for log in (topics, [clicks]))
    assert sent["rows"] == read["rows"]
    assert sent["estimates"]["ips"] == pytest.approx(read["estimates"]["ips"])
