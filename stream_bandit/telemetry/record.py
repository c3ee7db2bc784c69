"""The stored form. Every list in it has a limit, so a snapshot does not grow with the stream."""

import msgspec

from stream_bandit.telemetry.arms import ArmSums


class Bucket(msgspec.Struct, array_like=True):
    """The examples of one stretch of event time."""

    examples: int = 0
    reward_sum: float = 0.0
    reward_squares: float = 0.0


class Sampled(msgspec.Struct, array_like=True):
    """Examples whose reward was forecast before they were learned."""

    examples: int = 0
    reward_sum: float = 0.0
    forecast_sum: float = 0.0


class Timeline(msgspec.Struct):
    """Key k stands for the times from k · `width` up to (k + 1) · `width`."""

    width: int = 1
    rewards: dict[int, Bucket] = {}
    forecasts: dict[int, Sampled] = {}


class Share(msgspec.Struct, array_like=True):
    """An action's part of the recent examples, and its bounds averaged over recent contexts."""

    action: str
    share: float
    bounds: tuple[float, float, float] | None = None


class Delays(msgspec.Struct):
    """`counts[i]` rewards took up to `edges[i]` seconds; the last count is of longer ones."""

    edges: list[float] = []
    counts: list[int] = []
    seconds: float = 0.0


class Drift(msgspec.Struct):
    detections: int = 0
    at: float | None = None
    rose: bool = False  # whether rewards then beat the forecast
    scores: bytes = b""  # the detector's latest inputs, which a successor gives to its own


class Mark(msgspec.Struct, array_like=True):
    """The totals at a moment of the wall clock."""

    at: float
    counts: dict[str, float]


class Lag(msgspec.Struct):
    """Impressions that are due and not learned, and how long ago the oldest fell due."""

    events: int = 0
    seconds: float = 0.0


class Pulse(msgspec.Struct):
    """How the learner was when it last spoke."""

    at: float = 0.0
    interval: float = 0.0  # about how soon it will speak again
    lag: Lag = msgspec.field(default_factory=Lag)
    holding_back: bool = False
    frozen: bool = False
    optimism: float = 0.0
    window: float = 0.0
    delay: float = 0.0


class Telemetry(msgspec.Struct):
    pulse: Pulse = msgspec.field(default_factory=Pulse)
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    rewards: Bucket = msgspec.field(default_factory=Bucket)
    forecasts: Sampled = msgspec.field(default_factory=Sampled)
    paged: bool = False  # whether forecasts leave out examples below the top slot
    shares: list[Share] = []
    delays: Delays = msgspec.field(default_factory=Delays)
    drift: Drift = msgspec.field(default_factory=Drift)
    # A count steps back when a late reward matches after all, which Prometheus takes for a reset.
    highest: dict[str, int] = {}
    marks: list[Mark] = []
    tests: dict[int, ArmSums] = {}  # the latest split tests, by number
    rewarded_through: int = 0  # the examples that there were when a reward last matched
    matched_rewards: int = 0  # and the rewards that had matched by then
