"""A file of items and their features."""

from dataclasses import dataclass

from stream_bandit.settings.columns import COLUMN, PATTERNS
from stream_bandit.settings.declare import Group, setting
from stream_bandit.settings.pipeline import path_of

# The earlier name wins: beside an id, `item` is likely a title.
USUAL_IDS = (
    "item_id", "action", "action_id", "product_id", "article_id", "ad_id", "id", "sku", "item",
    "arm", "variant", "treatment",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class CatalogueSettings(Group):
    catalogue: str | None = setting(
        path_of("FILE", "a catalogue"), None, "A table of items: their ids, and their features."
    )
    catalogue_id: str | None = setting(COLUMN, None, "The catalogue's column of the item's id.")
    catalogue_features: tuple[str, ...] | None = setting(
        PATTERNS, None, "The catalogue's columns to learn from. Unless given, all the others."
    )
    catalogue_categories: tuple[str, ...] = setting(
        PATTERNS, (), "The catalogue's columns to read as categories though they hold numbers."
    )
