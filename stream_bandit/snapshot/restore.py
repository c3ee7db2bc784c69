"""A bandit from a whole snapshot."""

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.features.steps import allowed
from stream_bandit.settings.bandit import BanditSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit.snapshot import provenance
from stream_bandit.snapshot.parts import PartsIn
from stream_bandit.snapshot.records import Index
from stream_bandit.snapshot.sections import sections_of


def restore(index: Index, values: dict[bytes, bytes], previous: Bandit | None) -> Bandit:
    try:
        refuse_unknown(index.settings, BanditSettings)
        if transform := BanditSettings(**index.settings).transform:
            allowed(transform)  # `Bandit` would import whatever the snapshot names
        # The actions must take the slots that the index gives them, not those of the settings.
        bandit = Bandit(**index.settings | {"actions": ()})
        bandit.provenance = provenance.recall(index.provenance)
        for section in sections_of(bandit).values():
            section.read(bandit, PartsIn(index, values), previous)
        bandit.reconfigure(BanditSettings(**index.settings))
    except InputError as error:
        raise InputError(f"the snapshot cannot be used: {error}") from None
    return bandit
