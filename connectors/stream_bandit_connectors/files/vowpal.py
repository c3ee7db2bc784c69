"""Vowpal Wabbit's logs as the rows of a joined log. A reward is minus the cost.

Where the log describes the offered actions, a row's `candidates` maps each id to its features.
"""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.features.context import MAX_DEPTH, shorten
from stream_bandit.ids import Id
from stream_bandit_connectors.files.block import Block
from stream_bandit_connectors.files.lines import (
    Row,
    filled,
    parse_block,
    parse_object,
    read_json_texts,
    read_texts,
)
from stream_bandit_connectors.files.source import File

MEANINGS = {
    "dsjson": "in dsjson, action is _labelIndex in c._multi, reward is minus _label_cost, "
    "propensity is _label_probability, time is Timestamp, context is the rest of c",
    "vw": "in Vowpal Wabbit's text, a label is action:cost:propensity, and reward is minus cost",
}
_SHARED = re.compile(rb"\s*shared\b")
_LABELLED = re.compile(rb"^[^|\n]*\d:", re.M)
_EXAMPLES_IN_A_BLOCK = 1_000
_NO_LABEL = "has no label, expected action:cost:probability"


def read_dsjson(file: File) -> Iterator[Block]:
    return (parse_block(filled(batch), _parse_decision) for batch in read_json_texts(file))


def read_text(file: File) -> Iterator[Block]:
    if not _is_multiline(file.start()):
        yield from (parse_block(filled(batch), _parse_line) for batch in read_texts(file))
        return
    examples = _examples(
        each for some in read_texts(file) for each in enumerate(io.BytesIO(some.text), some.first)
    )
    while some := list(islice(examples, _EXAMPLES_IN_A_BLOCK)):
        yield parse_block(some, _parse_lines)


def _parse_decision(line: bytes) -> Row | None:
    event = parse_object(line)
    if event.get("_skipLearn") is True:
        return None
    cost, dropped = event.get("_label_cost"), event.get("pdrop", 0)
    if type(cost) not in (int, float):
        raise InputError(f"_label_cost is {quote(cost)}, expected the cost of one decision")
    if type(dropped) not in (int, float) or not 0 <= dropped < 1:
        raise InputError(f"pdrop is {quote(dropped)}, expected a share from 0 to below 1")
    shared = event.get("c")
    offered = shared.get("_multi") if isinstance(shared, dict) else None
    if not isinstance(offered, list) or not all(isinstance(each, dict) for each in offered):
        raise InputError("has no list of actions in c._multi")
    index = event.get("_labelIndex")
    if type(index) is not int or not 0 <= index < len(offered):
        raise InputError(f"_labelIndex is {quote(index)}, expected an integer below {len(offered)}")
    features = [_json_features(each) for each in offered]
    ids = _action_ids([each.get("_tag") for each in offered], features)
    row = {
        "action": ids[index],
        "reward": 0 - event["_label_cost"],
        "propensity": event.get("_label_probability"),
        "id": event.get("EventId"),
        "weight": 1 / (1 - dropped),
        "context": _json_features(shared),
        "candidates": dict(zip(ids, features, strict=True)),
    }
    return row | {"time": event["Timestamp"]} if "Timestamp" in event else row


def _json_features(value: Any, prefix: str = "", depth: int = 0) -> Row:
    """Flatten namespaces, which are objects or lists of objects. `_` marks what is no feature."""
    if depth > MAX_DEPTH:
        raise InputError(f"is nested past the limit of {MAX_DEPTH} levels")
    features: Row = {}
    for key, each in value.items():
        if key == "_text" and isinstance(each, str):
            features[prefix + key] = each.split()
        elif key.startswith("_"):
            continue
        elif isinstance(each, dict):
            features |= _json_features(each, f"{prefix}{key}.", depth + 1)
        elif isinstance(each, list) and each and all(isinstance(part, dict) for part in each):
            for part in each:
                for name, inner in _json_features(part, f"{prefix}{key}.", depth + 1).items():
                    _add(features, name, inner)
        else:
            features[prefix + key] = each
    return features


def _action_ids(tags: list[Any], features: list[Row]) -> list[Id]:
    """Tags, or else what the features call the actions, or else their places from 0."""
    if _tell_apart(tags):
        return tags
    given = [each.get("i.id") for each in features]  # where Personalizer puts it
    if _tell_apart(given):
        return given  # type: ignore[return-value]
    for with_flags in (False, True):
        words: list[Id] = [
            shorten(
                " ".join(
                    value if isinstance(value, str) else name
                    for name, value in sorted(each.items())
                    if isinstance(value, str) or (with_flags and value is True)
                )
            )
            for each in features
        ]
        if _tell_apart(words):
            return words
    return list(range(len(tags)))


def _tell_apart(ids: list[Any]) -> bool:
    valid = all(type(each) in (str, int) and each != "" for each in ids)
    return valid and len(set(ids)) == len(ids)


def _is_multiline(start: bytes) -> bool:
    """Whether blank lines part examples of several lines, of which one has the label."""
    examples = [lines for _, lines in _examples(enumerate(start.splitlines(keepends=True)))]
    labels = [len(_LABELLED.findall(b"".join(lines))) for lines in examples]
    if any(_SHARED.match(lines[0]) for lines in examples):
        return True
    return sum(map(len, examples)) > 1.5 * len(examples) >= sum(labels)


def _examples(numbered: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, list[bytes]]]:
    first, lines = 0, list[bytes]()
    for number, line in numbered:
        if lines and (line.isspace() or _SHARED.match(line)):
            yield first, lines
            lines = []
        if not line.isspace():
            first = first if lines else number
            lines.append(line)
    if lines:
        yield first, lines


def _parse_line(line: bytes) -> Row:
    labels, _, features = _split(line)
    label = _only_label([each for each in labels if ":" in each])
    listed = [_action_number(each) for each in labels]
    candidates = listed if len(listed) > 1 else None
    return _row(_action_number(label), label, features, candidates)


def _parse_lines(lines: list[bytes]) -> Row:
    shared = _split(lines[0])[2] if _SHARED.match(lines[0]) else None
    offered = [_split(line) for line in lines[shared is not None :]]
    labelled = [(at, each) for at, line in enumerate(offered) for each in line[0] if ":" in each]
    label = _only_label([each for _, each in labelled])
    features = [line[2] for line in offered]
    ids = _action_ids([line[1] for line in offered], features)
    # The line that has the label is the action, whatever number the label gives.
    return _row(ids[labelled[0][0]], label, shared or {}, dict(zip(ids, features, strict=True)))


def _only_label(labels: list[str]) -> str:
    if len(labels) > 1:
        labels = [each for each in labels if each.count(":") > 1] or labels
    if len(labels) != 1:
        raise InputError(f"has {len(labels)} labels, expected one" if labels else _NO_LABEL)
    return labels[0]


def _action_number(label: str) -> Id:
    action = label.partition(":")[0]
    return int(action) if action.isdecimal() and len(action) < 20 else action


def _row(action: Id, label: str, context: Row, candidates: Any) -> Row:
    try:
        cost, *rest = map(float, label.split(":", 2)[1:])
    except ValueError:
        raise InputError(f"label is {quote(label)}, expected action:cost:probability") from None
    return {
        "action": action,
        "reward": 0 - cost,
        "propensity": rest[0] if rest else None,
        "context": context,
        "candidates": candidates,
    }


def _split(line: bytes) -> tuple[list[str], str | None, Row]:
    """Return a line's labels, tag and features."""
    try:
        head, *namespaces = line.decode().split("|")
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text") from None
    if not namespaces:
        raise InputError("has no |, expected label | features")
    labels, tag = head.split(), None
    # A tag touches the bar or starts with a quote.
    if labels and (labels[-1][0] == "'" or not (head[-1].isspace() or ":" in labels[-1])):
        tag = labels.pop().removeprefix("'")
    features: Row = {}
    for namespace in namespaces:
        _add_namespace(features, namespace)
    return labels, tag, features


def _add_namespace(features: Row, text: str) -> None:
    words, prefix, scale = text.split(), "", 1.0
    if words and not text[0].isspace():
        name, _, factor = words.pop(0).partition(":")
        prefix = f"{name}."
        try:
            scale = float(factor or 1)
        except ValueError:
            raise InputError(f"namespace {name} is scaled by {quote(factor)}") from None
    for word in words:
        name, colon, given = word.partition(":")
        value: Any = True
        if colon:
            try:
                value = float(given)
            except ValueError:
                value = given
        elif "=" in name:
            name, _, value = name.partition("=")
        if scale != 1:
            name, value = (word, scale) if isinstance(value, str) else (name, value * scale)
        _add(features, prefix + name, value)


def _add(features: Row, name: str, value: Any) -> None:
    """A repeated number adds up, and repeated text makes a set of categories."""
    if (earlier := features.get(name)) is None:
        features[name] = value
    elif isinstance(earlier, int | float) and isinstance(value, int | float):
        features[name] = earlier + value
    elif isinstance(earlier, list):
        earlier.append(value)
    else:
        features[name] = [earlier, value]
