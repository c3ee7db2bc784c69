"""A quick, repeatable run of the targets of `scripts/fuzz`."""

import random

import pytest

from tests.fuzz.mutation import swap_value
from tests.fuzz.targets import TARGETS


def mutate(data, rng):
    if rng.random() < 0.6:
        return swap_value(data, rng)
    at = rng.randrange(len(data))
    return data[:at] + rng.randbytes(1) + data[at + rng.choice([0, 1, 1, 1, 8]) :]


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_is_used_or_cleanly_refused(name):
    rng, seeds = random.Random(0), TARGETS[name].seeds()
    for _ in range(1500):
        data = rng.choice(seeds)
        for _ in range(rng.randint(1, 2)):
            data = mutate(data, rng)
        TARGETS[name].run(data)
