"""Where `serve` listens, and who may call it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stream_bandit.errors import InputError
from stream_bandit.settings.declare import Group, Kind, integer, setting


class _Secret(str):
    def __repr__(self) -> str:
        return "<secret>"


def _parse_token(value: Any) -> str:
    if not re.fullmatch("[!-~]+", text := str(value).strip()):
        raise InputError("is not a token: expected printable ASCII characters and no space")
    return _Secret(text)


@dataclass(frozen=True, kw_only=True)
class ServingSettings(Group):
    host: str = setting(
        Kind("ADDRESS", str), "127.0.0.1", "Where to listen. Any but loopback needs a token."
    )
    port: int = setting(integer(0, 65_535), 8000, "The port to listen on; 0 takes a free one.")
    token: str | None = setting(
        Kind("TOKEN", _parse_token),
        None,
        "Callers must send it as Authorization: Bearer TOKEN. Other users can see a flag with ps, "
        "so prefer STREAM_BANDIT_TOKEN or --token-file.",
    )
    token_file: str | None = setting(Kind("FILE", str), None, "A file that holds the token.")

    def secret(self) -> str | None:
        """The token, wherever it was given."""
        if self.token_file is None:
            return self.token
        if self.token is not None:
            raise InputError("both token and token_file are given; leave one out")
        try:
            return _parse_token(Path(self.token_file).read_text("ascii", errors="replace"))
        except InputError as error:
            raise InputError(f"what {self.token_file} holds {error}") from None
