"""River: the bandit as one of its policies, and its transformers as a feature step."""

from stream_bandit_connectors.river.frozen import Frozen, freeze
from stream_bandit_connectors.river.policy import BanditPolicy

__all__ = ["BanditPolicy", "Frozen", "freeze"]
