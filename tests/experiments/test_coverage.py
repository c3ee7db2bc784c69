from stream_bandit.evaluation.result import ESTIMATORS
from stream_bandit.experiments.coverage.study import trial
from tests.support.cli import run_cli


def test_intervals_hold_at_rare_clicks_where_normal_ones_do_not():
    (row,) = trial("rare, very skewed", world=100, logs=100)
    assert min(row[name] for name in (*ESTIMATORS, "difference")) >= 0.93
    assert row["normal"] < 0.9


def test_the_quick_study_covers_with_useful_widths_and_verdicts(tmp_path):
    flags = "--quick", "--workers", 1, "--no-figures", "--json", "--out", tmp_path
    tables = run_cli("experiment", "coverage", *flags).json()["tables"]
    for name in (*ESTIMATORS, "difference"):
        assert sum(row[name] for row in tables["coverage"]) / len(tables["coverage"]) >= 93
    widths, verdicts = ({row["scenario"]: row for row in tables[n]} for n in ("widths", "verdicts"))
    assert widths["even logging"]["over_scatter"] < 1.5
    assert widths["rare, skewed"]["over_scatter"] < 2
    assert verdicts["even logging"]["right"] > 70
    assert verdicts["no support"]["lacks_support"] == 100
    # Each side of an interval may miss 2.5% of the time. One scenario has too few logs to tell.
    assert sum(row["wrong"] for row in verdicts.values()) / len(verdicts) <= 2.5
