"""The logger's chances where the log does not give them: a cross-fitted softmax regression."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from stream_bandit.evaluation.folds import FOLDS, draws, folds_of
from stream_bandit.evaluation.policies import menus_of
from stream_bandit.evaluation.slots import Slots
from stream_bandit.evaluation.survey import Survey
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import overlaid
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.features.vocabulary import FIRST_FEATURE, MAX_FEATURES, Vocabulary
from stream_bandit.model.layout import Floats

# The regression learns from a sample of about this many rows × actions, and context entries.
_SAMPLE_CELLS, _SAMPLE_ENTRIES, _SAMPLE_ROWS = 2**20, 2**22, 60_000
_MOST_SLOPES = 2**18
# Tried in turn, for as long as each predicts held-out rows better than the last.
_PENALTIES = (1e3, 1e2, 1e1, 1.0, 0.1)
_ITERATIONS = 30
# An action is ruled out in a context where it has under this much of its usual chance.
_NEGLIGIBLE = 0.01


class _Rows(NamedTuple):
    features: sparse.csr_array
    offsets: Floats  # [row, action] the log of an action's rate, or −∞ if it is no candidate
    actions: NDArray[np.int64]

    def take(self, rows: NDArray[np.bool_]) -> _Rows:
        return _Rows(self.features[np.flatnonzero(rows)], self.offsets[rows], self.actions[rows])


class PropensityModel:
    def __init__(self, log: Iterable[Joined], survey: Survey, hash_features: int | None) -> None:
        self._survey = survey
        self._places = {name: place for place, name in enumerate(survey.shown)}
        sample, folds, shows, offers = self._sample(log)
        room = min(MAX_FEATURES, _MOST_SLOPES // len(self._places))
        self._vocabulary = Vocabulary(hash_features).extended(sample.contexts.compact().names, room)
        # Half a show keeps an action possible in the fold that holds all of its rows.
        self._rates = np.log((shows.sum(0) - shows + 0.5) / (offers.sum(0) - offers + 1))
        self._slopes = []
        for fold in range(FOLDS):
            others = sample.take(np.flatnonzero(folds != fold))
            self._slopes.append(_fit(self._rows(others, np.full(len(others), fold))))

    def estimate(self, block: Joined, first_row: int) -> tuple[Floats, NDArray[np.bool_]]:
        """The chance of each logged action, and which of the log's actions each row rules out."""
        folds = folds_of(block, first_row)
        features, offsets, actions = self._rows(self._with_slots(block), folds)
        logits = offsets.copy()
        for fold, slopes in enumerate(self._slopes):
            rows = np.flatnonzero(folds == fold)
            logits[rows] += features[rows] @ slopes
        chances = special.softmax(logits, axis=1)
        logged = np.maximum(chances[np.arange(len(block)), actions], 1 / self._survey.rows)
        return logged, chances < _NEGLIGIBLE * special.softmax(offsets, axis=1)

    def cells_of(self, marks: NDArray[np.bool_], menus: Menus) -> NDArray[np.bool_]:
        """From marks by row and logged action to marks by cell."""
        rows = np.repeat(np.arange(len(marks)), np.diff(menus.cells))
        places = self._places_of(menus.actions)[menus.offered()]
        marked: NDArray[np.bool_] = marks[rows, places] & (places >= 0)
        return marked

    def _sample(self, log: Iterable[Joined]) -> tuple[Joined, NDArray[np.int8], Floats, Floats]:
        """Some rows with their folds, and how often each fold shows and offers each action."""
        kinds, first_row, parts, part_folds = len(self._places), 0, [], []
        shows, offers = np.zeros((FOLDS, kinds)), np.zeros((FOLDS, kinds))
        for chunk in log:
            folds, offered = folds_of(chunk, first_row), self._offered(chunk)
            np.add.at(shows, (folds, self._logged(chunk)), 1)
            offers += [offered[folds == fold].sum(axis=0) for fold in range(FOLDS)]
            width = len(chunk.contexts.values) / len(chunk) + 1
            wanted = min(_SAMPLE_ROWS, _SAMPLE_CELLS / kinds, _SAMPLE_ENTRIES / width)
            kept = draws(first_row, len(chunk), purpose=2) < wanted / self._survey.rows
            parts.append(self._with_slots(chunk).take(np.flatnonzero(kept)))
            part_folds.append(folds[kept])
            first_row += len(chunk)
        return Joined.concat(parts), np.concatenate(part_folds), shows, offers

    def _with_slots(self, block: Joined) -> Joined:
        """The slot becomes a category of the context: loggers favour other items in each."""
        if not self._survey.slotted:
            return block
        used, codes = np.unique(Slots.of(block, self._survey.origin).places, return_inverse=True)
        slots = ContextBatch.build([{"position": str(place)} for place in used])[0].take(codes)
        return replace(block, contexts=overlaid(block.contexts, slots))

    def _rows(self, block: Joined, folds: NDArray[np.integer]) -> _Rows:
        contexts, known = block.contexts, self._vocabulary
        columns = np.array([known.column(name) for name in contexts.names], np.int32)
        columns = columns.take(contexts.codes)
        values, shape = contexts.values * (columns >= 0), (len(block), len(known.names))
        entries = values, np.maximum(columns - FIRST_FEATURE, 0), contexts.starts
        features = sparse.csr_array(entries, shape) if known.names else sparse.csr_array(shape)
        features = sparse.hstack(
            [features, sparse.csr_array(np.ones((len(block), 1)))], format="csr"
        )
        offsets = np.where(self._offered(block), self._rates[folds], -np.inf)
        return _Rows(sparse.csr_array(features), offsets, self._logged(block))

    def _offered(self, block: Joined) -> NDArray[np.bool_]:
        """By row and logged action."""
        menus = menus_of(block, self._survey.actions)
        by_menu = np.zeros((len(menus.starts) - 1, len(self._places) + 1), bool)
        owners = np.repeat(np.arange(len(by_menu)), np.diff(menus.starts))
        by_menu[owners, self._places_of(menus.actions)[menus.entries]] = True
        offered = by_menu[menus.codes, :-1]
        if self._survey.timed and block.times is not None:
            opens, closes = np.array(list(self._survey.lifetimes.values())).T
            offered &= (opens <= block.times[:, None]) & (block.times[:, None] <= closes)
        offered[np.arange(len(block)), self._logged(block)] = True
        return offered

    def _logged(self, block: Joined) -> NDArray[np.int64]:
        return self._places_of(block.actions.values)[block.actions.codes]

    def _places_of(self, actions: Iterable[object]) -> NDArray[np.int64]:
        return np.array([self._places.get(str(action), -1) for action in actions], np.int64)


def _fit(rows: _Rows) -> Floats:
    """Slopes by feature and action. The last feature is the constant."""
    count, width = rows.features.shape
    best = np.zeros((width, rows.offsets.shape[1]))
    if count < 20:
        return best
    # `scaling` maps slopes of standardised features to slopes of the features as they are.
    means = rows.features.mean(axis=0)
    squares = rows.features.power(2).mean(axis=0)
    deviations = np.sqrt(np.maximum(squares - means**2, 0))
    units = np.divide(1, deviations, out=np.zeros(width), where=deviations**2 > 1e-12 * squares)
    scaling = np.diag(units)
    scaling[-1] = -means * units
    scaling[-1, -1] = 1
    standard = sparse.csr_array(scaling)
    held_out = draws(0, count, purpose=3) < 0.2
    training, checking = rows.take(~held_out), rows.take(held_out)
    least, chosen = _loss(best.ravel(), checking, standard, 0.0)[0], None
    slopes = best.ravel()
    for penalty in _PENALTIES:
        slopes = _minimise(slopes, training, standard, penalty)
        if (loss := _loss(slopes, checking, standard, 0.0)[0]) < least:
            least, chosen = loss, (slopes, penalty)
        else:
            break
    if chosen:
        best = standard @ _minimise(chosen[0], rows, standard, chosen[1]).reshape(best.shape)
    return best


def _minimise(start: Floats, rows: _Rows, standard: sparse.csr_array, penalty: float) -> Floats:
    found = optimize.minimize(
        _loss,
        start,
        (rows, standard, penalty),
        method="L-BFGS-B",
        jac=True,
        options={"maxiter": _ITERATIONS, "ftol": 1e-6},
    )
    return np.asarray(found.x, np.float64)


def _loss(
    slopes: Floats, rows: _Rows, standard: sparse.csr_array, penalty: float
) -> tuple[float, Floats]:
    """−Σ log p(a | x) + penalty·‖slopes‖² / 2, and its gradient."""
    logits = rows.features @ (standard @ slopes.reshape(rows.features.shape[1], -1)) + rows.offsets
    logged = np.arange(len(logits)), rows.actions
    logits -= logits.max(axis=1, keepdims=True)
    errors = np.exp(logits)
    totals = errors.sum(axis=1)
    errors /= totals[:, None]
    errors[logged] -= 1
    loss = np.log(totals).sum() - logits[logged].sum() + penalty * (slopes @ slopes) / 2
    return float(loss), (standard.T @ (rows.features.T @ errors)).ravel() + penalty * slopes
