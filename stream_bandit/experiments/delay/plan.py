"""What the delay study compares."""

FIXED = ("ucb", "thompson", "greedy", "lcb")
POLICIES = (*FIXED, "auto")
# As shares of the horizon, and as text since JSON has no infinity. With no log to start from and
# no feedback in time, every policy chooses evenly.
DELAYS = {
    "warm": ("0", "0.1", "0.3", "0.6", "inf"),
    "cold": ("0", "0.03", "0.1"),
}
