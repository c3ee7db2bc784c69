"""The settings of the simulated shop."""

from dataclasses import dataclass

from stream_bandit.settings.declare import Group, duration, integer, number, setting


@dataclass(frozen=True, kw_only=True)
class ShopSettings(Group):
    items: int = setting(
        integer(2, 2_000), 50, "Items in the shop. Each is an action and a feature."
    )
    users: int = setting(integer(1), 1_000, "Users who visit. Each sees about 80 impressions.")
    epsilon: float = setting(
        number("a probability from 0 to 1", lambda value: 0 <= value <= 1),
        0.01,
        "How often the logging policy shows a random item, not one that the user has viewed.",
    )
    shop_seed: int = setting(integer(0), 0, "The seed of the items. Keep it to keep the shop.")
    click_delay: float = setting(
        duration(), "30s", "The mean of the exponential time from an impression to its click."
    )
