"""How long ago the learner was last heard from, by a clock that need not agree with its own."""

from collections import deque

from stream_bandit.snapshot.records import Manifest

_ARRIVALS = 4


class Hearing:
    """A manifest that is seen arriving shows how far the two clocks are apart. The least of the
    last few gaps is taken, since one manifest may have been held up. Until one arrives, the clocks
    are taken to agree: that is all that a reader has if the learner died before it started.
    """

    def __init__(self) -> None:
        self._heard_at: float | None = None
        self._published_at: float | None = None
        self._gaps: deque[float] = deque(maxlen=_ARRIVALS)

    def note(self, manifest: Manifest, now: float, *, from_backlog: bool) -> None:
        if manifest.published_at == self._published_at:
            return
        self._published_at = manifest.published_at
        if not from_backlog:
            self._gaps.append(now - manifest.published_at)
        self._heard_at = min(manifest.published_at + min(self._gaps, default=0.0), now)

    def age(self, now: float) -> float | None:
        """None if the learner has never been heard from."""
        return None if self._heard_at is None else max(now - self._heard_at, 0.0)
