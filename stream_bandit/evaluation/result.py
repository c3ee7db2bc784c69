"""What an evaluation finds. docs/estimators.md defines each figure."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from stream_bandit.ids import Id

#: Each estimate's name, in the order shown, and what it is called in words.
ESTIMATORS = {
    "dr": "doubly robust, shrunk",
    "dr_unshrunk": "doubly robust",
    "snips": "self-normalised IPS",
    "ips": "inverse propensity (IPS)",
    "ncis": "capped and normalised (NCIS)",
    "capped_ips": "capped IPS",
    "dm": "direct method",
}
#: Those that only a log of slots or pages has.
PAGE_ESTIMATORS = {"slot_ncis": "NCIS, slot by slot", "pseudo_inverse": "pseudo-inverse, by page"}
NAMES = ESTIMATORS | PAGE_ESTIMATORS

Verdict = Literal["better", "worse", "cannot tell"]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, which always holds the value."""

    value: float
    low: float
    high: float

    def at(self, value: float) -> Estimate:
        """Another estimate of the same quantity, whose bias only this one can bound."""
        return Estimate(value, min(self.low, value), max(self.high, value))

    def times(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True)
class SlotValue:
    """The row and the position are numbered as in the log."""

    row: float
    position: float
    impressions: float
    logged: Estimate
    policy: Estimate  # by NCIS


@dataclass(frozen=True)
class PageValue:
    """The mean total reward of a page."""

    pages: float
    slots: float  # the mean number that a page has in the log
    logged: Estimate
    policy: Estimate  # by `dr`


@dataclass(frozen=True)
class Period:
    start: float  # Unix seconds, or a row number where the log has no times
    logged: float
    policy: Estimate


@dataclass(frozen=True)
class WeightBand:
    """The rows whose weight is above the band before, and at most `up_to` (None: no limit)."""

    up_to: float | None
    rows: float  # their share of the impressions
    weight: float  # their share of all the weight


@dataclass(frozen=True)
class Share:
    action: Id
    logged: float
    policy: float


@dataclass(frozen=True)
class Calibration:
    """A group of rows with like predictions of the reward model."""

    predicted: float
    observed: Estimate


@dataclass(frozen=True)
class Details:
    """What the report draws."""

    timed: bool
    periods: list[Period]
    weights: list[WeightBand]
    shares: list[Share]
    calibration: list[Calibration]


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A policy's value is its mean reward for an impression."""

    verdict: Verdict
    summary: str  # the verdict as a sentence or two, with its reason
    caveats: list[str]
    more_rows: int | None  # about how many more would tell, where more would
    difference: Estimate  # `dr_unshrunk` less the logging policy's value
    logged: Estimate  # the logging policy's value
    estimates: dict[str, Estimate]  # by the keys of NAMES
    slots: list[SlotValue]  # where the log has positions
    page: PageValue | None  # where it has pages
    rows: int
    effective_sample_size: float
    mean_weight: float
    max_weight: float
    unsupported: float  # the share of the policy's choices that the log cannot speak for
    disappointment: Estimate | None  # what the policy expects of itself, less its value
    cap: float
    shrinkage: float | None  # λ of `dr`; None is no shrinkage
    estimated_propensities: bool
    in_sample: bool
    details: Details

    @property
    def headline(self) -> Estimate:
        """The estimate to quote."""
        return self.estimates["dr"]

    def slots_by_name(self) -> dict[str, SlotValue]:
        grid = len({slot.row for slot in self.slots}) > 1
        return {
            f"row {slot.row:g}, " * grid + f"position {slot.position:g}": slot
            for slot in self.slots
        }

    def as_dict(self) -> dict[str, Any]:
        """All but the details, ready for JSON."""
        return {name: value for name, value in asdict(self).items() if name != "details"}
