"""Whole events, and contexts in columns, without the fields of `drop_context`."""

from collections.abc import Sequence

import msgspec
import numpy as np

from stream_bandit.events.records import IMPRESSION, KINDS
from stream_bandit.features.batch import ContextBatch, starts_of
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.paths import is_under, without

# Numbers keep the digits that they were written with.
_decode = msgspec.json.Decoder(float_hook=lambda text: msgspec.Raw(text.encode())).decode


def without_fields(contexts: ContextBatch, paths: Sequence[str]) -> ContextBatch:
    fields = (name if isinstance(name, str) else name[0] for name in contexts.names)
    stays = np.array([not any(is_under(each, path) for path in paths) for each in fields], bool)
    kept = stays[contexts.codes]
    starts = starts_of(kept)[contexts.starts]
    return ContextBatch(
        contexts.names, starts, contexts.codes[kept], contexts.values[kept]
    ).compact()


class Dropper:
    """With `keep_read`, a field stays if the event cannot be joined or decoded without it."""

    def __init__(self, fields: FieldSettings, *, keep_read: bool = False) -> None:
        context = fields.names(IMPRESSION)["context"]
        paths = {f"{context}.{name}" for name in fields.drop_context}
        for name in fields.drop_context:
            paths |= {name for gathered in fields.context_fields if is_under(name, gathered)}
            paths |= {gathered for gathered in fields.context_fields if is_under(gathered, name)}
        read = [path for kind in KINDS for path in fields.read_paths(kind)] if keep_read else []
        self._paths = [path for path in paths if not any(is_under(each, path) for each in read)]

    def clean(self, value: bytes) -> bytes | None:
        """The very same bytes if they have nothing to drop, and None if there is no telling."""
        if not self._paths:
            return value
        try:
            event = _decode(value)
            if not isinstance(event, dict):
                return None
            kept = without(event, self._paths)
            return value if kept == event else msgspec.json.encode(kept)
        except ValueError, RecursionError:
            return None
