"""What a log holds, as plain values."""

from stream_bandit.features.joined import Joined
from stream_bandit_connectors.files import open_log


def whole(where, **columns):
    return Joined.concat(list(open_log(where, **columns)))


def cells_of(coded):
    return [coded.values[code] for code in coded.codes]


def rows_of(where, **columns):
    joined = whole(where, **columns)
    batch, actions, rows = joined.contexts, cells_of(joined.actions), []
    for row in range(len(joined)):
        entries = range(batch.starts[row], batch.starts[row + 1])
        features = {batch.names[batch.codes[at]]: batch.values[at] for at in entries}
        time = None if joined.times is None else joined.times[row]
        rows.append((time, actions[row], joined.rewards[row], features))
    return rows


def features_of(where, **columns):
    return [row[3] for row in rows_of(where, **columns)]
