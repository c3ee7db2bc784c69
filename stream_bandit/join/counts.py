"""Where every record went."""

import msgspec


class Counts(msgspec.Struct):
    """When valid, `impressions` = `examples` + `duplicates` + `pending` + `left_out`."""

    examples: int = 0
    duplicates: int = 0
    pending: int = 0
    left_out: int = 0  # on request, for a retired action, or because a warm start has learned them
    warm_start_examples: int = 0
    rewards: int = 0
    matched_rewards: int = 0
    duplicate_rewards: int = 0
    late_rewards: int = 0
    orphan_rewards: int = 0
    organic_rewards: int = 0  # under attribution, those that no impression earned
    skipped: int = 0  # events of types that are neither impressions nor rewards
    rejected: int = 0
    tombstones: int = 0
    # Seconds: the window that would have caught every late reward.
    window_needed: float = 0.0

    def as_dict(self) -> dict[str, float]:
        """Here `examples` are all of the policy's, those of a warm start included."""
        impressions = self.examples + self.duplicates + self.pending + self.left_out
        examples = self.examples + self.warm_start_examples
        return {"impressions": impressions, **msgspec.structs.asdict(self), "examples": examples}
