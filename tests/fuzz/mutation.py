"""Changes that keep JSON well formed, so that they get past the parser."""

import re

from tests.fuzz.targets import TOKENS

_VALUE = re.compile(rb'(?<=[:,\[])(-?\d[\d.e+-]*|null|true|false|"[^"]*"(?!:))')


def swap_value(data, random):
    """Put an extreme value in the place of one of the JSON values, if there are any."""
    if not (values := list(_VALUE.finditer(data))):
        return data
    start, end = random.choice(values).span()
    return data[:start] + random.choice(TOKENS) + data[end:]
