"""Who may call: whoever has the token or, without one, this machine's programs but no web page."""

import base64
import hmac
import re
from collections.abc import Mapping

from stream_bandit.serving.http import RefusalError

_LOOPBACK = re.compile(rb"(([\w-]+\.)*localhost\.?|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)


class Access:
    def __init__(self, token: str | None, host: str) -> None:
        """`host` is the name that the server was told to listen on."""
        self._token, self._name = token and token.encode(), host.encode().lower()
        self._last_host: bytes | None = None

    def check(self, method: str, headers: Mapping[bytes, bytes]) -> None:
        if self._token:
            self._check_token(self._token, method, headers.get(b"authorization", b""))
            return
        # A page can point its own name at 127.0.0.1, but the browser then sends that name.
        if (host := headers.get(b"host", b"localhost")) != self._last_host:
            if not _LOOPBACK.fullmatch(host) and host.lower().partition(b":")[0] != self._name:
                raise RefusalError(403, "the Host header is not loopback; other names need --token")
            self._last_host = host
        # Browsers add Origin to every POST.
        if b"origin" in headers:
            raise RefusalError(403, "the Origin header shows a web page, and those may not call")

    @staticmethod
    def _check_token(token: bytes, method: str, authorization: bytes) -> None:
        scheme, _, given = authorization.partition(b" ")
        # A browser can give a password, but would then add it to other pages' posts too.
        reading = method != "POST"
        if reading and scheme.lower() == b"basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                given = b""
        elif scheme.lower() != b"bearer":
            given = b""
        if not hmac.compare_digest(given.strip(), token):
            challenge = b'Basic realm="stream-bandit"' if reading else b"Bearer"
            message = "the Authorization header is missing or wrong; expected Bearer TOKEN"
            raise RefusalError(401, message, (b"www-authenticate", challenge))
