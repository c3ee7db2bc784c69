"""River: the bandit as one of its policies, and its transformers as a feature step."""

from stream_bandit_connectors.extras import require

require("river", "river")

from stream_bandit_connectors.river.frozen import Frozen, freeze  # noqa: E402
from stream_bandit_connectors.river.policy import BanditPolicy  # noqa: E402

__all__ = ["BanditPolicy", "Frozen", "freeze"]
