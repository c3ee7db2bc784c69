import random

import pyarrow as pa
import pytest

from stream_bandit_connectors.files.decimals import read_decimals


def test_plain_decimals_are_read_as_arrow_reads_them():
    draw, texts = random.Random(0), ["-0", "0.0", "007", "1.", ".5", "-.5", None, "9" * 15]
    for _ in range(20_000):
        digits = "".join(draw.choices("0123456789", k=draw.randint(1, 15)))
        point = draw.randint(0, len(digits))
        texts.append(draw.choice(["", "-"]) + digits[:point] + "." + digits[point:])
    for column in (pa.array(texts), pa.array(texts)[3:50], pa.array([None], pa.string())):
        found, expected = read_decimals(column), column.cast(pa.float64())
        assert repr(found.to_pylist()) == repr(expected.to_pylist())


@pytest.mark.parametrize(
    "text", ["", "-", ".", "-.", "1.2.3", "1-", "--1", "+1", "1e3", " 1", "1/", "1:", "9" * 16]
)
def test_any_other_spelling_leaves_the_column_to_arrow(text):
    assert read_decimals(pa.array(["1", text, "2"])) is None
