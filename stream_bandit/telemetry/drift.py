"""River's ADWIN on the forecast's error, which stays near zero while the world stays the same.

The reward itself would not do: it rises whenever the policy improves.
"""

import math

import numpy as np

# The core of `river.drift.ADWIN`. That package imports most of SciPy, which takes 50 MB.
from river._river_rust.drift import AdaptiveWindowing

from stream_bandit.model.layout import Floats
from stream_bandit.telemetry.record import Drift

BLOCK = 25  # errors to a score. ADWIN needs some dozens of scores after a change, however large
_KEPT = 1_000  # scores
# A score is a block's error in standard deviations, in steps of an eighth, so that it fits a byte.
_STEPS = 8
_DELTA = 1e-6  # ADWIN tests after every few scores, so each test must be strict
_NOISE_MEMORY = 20_000  # errors


class DriftWatch:
    def __init__(self, drift: Drift) -> None:
        self._drift = drift
        self._unread = drift.scores
        self._known = len(drift.scores)  # of the unread, how many were judged before a restart
        self._errors = np.empty(0)
        self._squares = self._count = 0.0
        self._adwin, self._started = _new_adwin(), False

    def add(self, errors: Floats) -> None:
        errors = np.concatenate([self._errors, errors])
        whole = len(errors) - len(errors) % BLOCK
        self._errors = errors[whole:]
        if not whole:
            return
        kept = math.exp(-whole / _NOISE_MEMORY)
        self._squares = kept * self._squares + float(errors[:whole] @ errors[:whole])
        self._count = kept * self._count + whole
        deviation = math.sqrt(BLOCK * self._squares / self._count) or 1.0
        scores = _STEPS * errors[:whole].reshape(-1, BLOCK).sum(axis=1) / deviation
        unread = self._unread + np.clip(scores.round(), -127, 127).astype(np.int8).tobytes()
        self._known = max(self._known - max(len(unread) - 10 * _KEPT, 0), 0)
        self._unread = unread[-10 * _KEPT :]

    def judge(self, now: float) -> None:
        """Give ADWIN the new scores."""
        if len(self._unread) <= self._known:
            return
        drift, start = self._drift, 0
        if not self._started:
            self._started, drift.scores = True, b""  # the unread begin with them
        for at, score in enumerate(np.frombuffer(self._unread, np.int8).tolist()):
            before = _mean(self._adwin)
            if self._adwin.update(score / _STEPS):
                # It has dropped what preceded the change, and starts afresh with the next score.
                after, drift.scores, start = _mean(self._adwin), b"", at + 1
                self._adwin = _new_adwin()
                # An error that shrinks is the model catching up, which is no news.
                if at >= self._known and abs(after) > abs(before):
                    drift.detections += 1
                    drift.at, drift.rose = now, after > before
        drift.scores = (drift.scores + self._unread[start:])[-_KEPT:]
        self._unread, self._known = b"", 0


def _new_adwin() -> AdaptiveWindowing:
    return AdaptiveWindowing(delta=_DELTA, clock=4)


def _mean(adwin: AdaptiveWindowing) -> float:
    return adwin.get_total() / max(adwin.get_width(), 1)
