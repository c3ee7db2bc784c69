from dataclasses import replace

import numpy as np
import pytest

from stream_bandit.evaluation.report import render
from tests.support.browser import visit
from tests.support.scored import BEST, WORST, evaluated, scored

MARKUP = [
    "<script>document.title = 'ran'</script>",
    '"><img src="x.png" onerror="alert(1)">',
    "</svg></table><h1>{{ 7 * 7 }} &amp;",
    "long" * 200,
]


def test_the_page_shows_markup_as_text_and_asks_for_nothing(tmp_path):
    policies = {MARKUP[1]: BEST, "worst": WORST}
    found = {name: evaluated(scored(policy, names=MARKUP)) for name, policy in policies.items()}
    (path := tmp_path / "report.html").write_text(render(found, f"</title>{MARKUP[0]}"), "utf-8")
    with visit(path.as_uri(), width=400) as (page, requests, problems):
        assert page.title() == f"</title>{MARKUP[0]}"
        assert page.locator("script, img").count() == 0
        assert page.locator("h2").all_inner_texts() == ["Better", "Worse", MARKUP[1], "worst"]
        shares = page.locator("section", has_text="Each action's share").first
        assert sorted(shares.locator("tbody th").all_inner_texts()) == sorted(MARKUP)
        assert page.locator("h3").all_inner_texts()[1:6] == [
            "Estimates",
            "Value over time",
            "Weights",
            "Each action's share",
            "Calibration",
        ]
        assert page.locator("polygon.band").first.bounding_box()["height"] > 10
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert (requests, problems) == ([path.as_uri()], [])


@pytest.mark.parametrize(
    "changes",
    [
        {"times": None, "forecasts": None},
        {"times": np.zeros(3), "rewards": np.zeros(3), "predicted": np.zeros(3)},
        {"chances": np.zeros(3), "rewards": np.full(3, -1e30)},
    ],
)
def test_thin_logs_still_make_a_page(changes):
    page = render({"policy": evaluated(replace(scored(BEST, 3), **changes))}, "thin")
    assert "<h2>Cannot tell</h2>" in page
    assert not any(word in page for word in ("nan", "None", "inf"))


def test_many_actions_are_summed_in_one_line():
    even = np.full(500, 1 / 500)
    found = evaluated(scored(even, logger=even, rates=even, names=range(500)))
    assert "(485 more)" in render({"even": found}, "wide")
