"""What `run` and `replay` say when no reward matches an impression."""

from stream_bandit.join.joiner import Joiner

NO_REWARDS = "no reward has been seen in %s: every example has the default reward"


def describe_mismatch(joiner: Joiner, impressions: str, rewards: str) -> str:
    if joiner.ledger.attributes:
        return (
            f"none of the {joiner.ledger.counts.rewards:,} rewards in {rewards} matches an "
            f"impression in {impressions} by the fields of join_on and its time: check that those "
            "fields hold the same values in both, and that the window is long enough"
        )
    return (
        f"none of the {joiner.ledger.held.end:,} rewards in {rewards} matches an impression in "
        f"{impressions} by its id and time: check that they belong together, and name other id "
        "fields with --fields impression.id=NAME,reward.id=NAME"
    )
