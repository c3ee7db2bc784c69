"""Where every record went."""

import msgspec


class Counts(msgspec.Struct):
    """Of the valid records, `impressions` = `examples` + `duplicates` + `pending`."""

    examples: int = 0
    duplicates: int = 0
    pending: int = 0
    rewards: int = 0
    matched_rewards: int = 0
    duplicate_rewards: int = 0
    late_rewards: int = 0
    orphan_rewards: int = 0
    rejected: int = 0
    tombstones: int = 0
    # Seconds: the window that would have caught every late reward.
    window_needed: float = 0.0

    def as_dict(self) -> dict[str, float]:
        impressions = self.examples + self.duplicates + self.pending
        return {"impressions": impressions, **msgspec.structs.asdict(self)}
