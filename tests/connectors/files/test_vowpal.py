import json

import numpy as np
import pytest

from stream_bandit.errors import InputError
from stream_bandit_connectors.files import fit, open_log, read_events
from tests.connectors.files.reading import cells_of, features_of, rows_of, whole


def decision(**changes):
    offered = [{"_tag": "tea", "j": [{"hot": True}]}, {"_tag": "cola"}]
    context = {"User": [{"city": "Oslo"}, {"age": 3}], "_ignored": 1, "_multi": offered}
    event = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 1, "c": context}
    return json.dumps(event | changes) + "\n"


def test_personalizer_log_gives_its_known_values(shared_data):
    joined = whole(shared_data / "vw" / "dsjson_cb.json")
    weights = 0.25 / joined.details.propensities
    assert (len(joined), joined.rewards.sum()) == (23, 12)
    assert {len(each) for each in joined.details.candidates.values} == {4}
    assert np.mean(weights * joined.rewards) == pytest.approx(0.15345268, abs=1e-6)
    assert joined.times[0] == pytest.approx(1612456289.246, abs=1e-3)


def test_dsjson_skips_and_weighs_rows_as_it_says(write):
    lines = decision(), decision(_skipLearn=True), decision(pdrop=0.75), decision(_labelIndex=2)
    log = open_log(path := write("".join(lines), "log.json"))
    [joined] = log
    assert (joined.details.weights.tolist(), log.rejected) == ([1, 4], 1)
    assert cells_of(joined.details.candidates) == [("tea", "cola")] * 2
    assert rows_of(path)[0] == (None, "cola", 1, {("User.city", "Oslo"): 1, "User.age": 3})


def test_fit_learns_a_thinned_row_as_the_rows_that_it_stands_for(write):
    def mean(*lines):
        bandit = fit(write("".join(lines), "log.json"), ridge=1, noise=1).bandit
        return bandit.estimate({"User": {"city": "Oslo", "age": 3}})["cola"][0]

    miss = decision(_label_cost=0)
    assert mean(decision(), decision(_label_cost=0, pdrop=0.5)) == pytest.approx(
        mean(decision(), miss, miss)
    )


def test_one_line_examples_have_the_features_that_vowpal_wabbit_sees(write):
    text = "1:2:0.4 | a x:2 a\n\n2 3:-1:0.5 4 'tag|ns:2 b:3 |o 7 c=d e:f\n| test\n"
    log = open_log(path := write(text, "train.dat"))
    [joined] = log
    assert rows_of(path) == [
        (None, 1, -2, {"a": 2, "x": 2}),
        (None, 3, 1, {"ns.b": 6, "o.7": 1, ("o.c", "d"): 1, ("o.e", "f"): 1}),
    ]
    assert cells_of(joined.details.candidates) == [None, (2, 3, 4)]
    assert (joined.details.propensities.tolist(), log.rejected) == ([0.4, 0.5], 1)


@pytest.mark.parametrize("shared", ["shared |u v:2\n", ""])
@pytest.mark.parametrize(
    ("first", "second", "ids"),
    [
        ("tea|a x:1", "cola|a x:2", ("tea", "cola")),
        ("|a drink=tea", "|a drink=cola", ("tea", "cola")),
        ("|a tea", "|a cola", ("a.tea", "a.cola")),
        ("|a x:1", "|a x:2", (0, 1)),
    ],
)
def test_in_a_multiline_example_the_labelled_line_is_the_action(write, shared, first, second, ids):
    text = f"{shared}{first}\n0:-1:0.5 {second}\n\n{shared}0:0:0.5 {first}\n{second}\n"
    joined = whole(path := write(text.replace("\n", "\r\n"), "train.txt"))
    assert cells_of(joined.actions) == [ids[1], ids[0]]
    assert cells_of(joined.details.candidates) == [ids] * 2
    assert features_of(path) == [{"u.v": 2} if shared else {}] * 2


def test_a_joined_format_is_refused_as_events(write):
    with pytest.raises(InputError, match="is a joined log"):
        list(read_events(write(decision(), "log.json"), "impression"))
