"""The little of ASGI that the server uses. A framework would double the cost of a decision."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from stream_bandit.serving.messages import MAX_BODY_BYTES

Header = tuple[bytes, bytes]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]

JSON = (b"content-type", b"application/json")
HTML = (b"content-type", b"text/html; charset=utf-8")
_BODY_SECONDS = 30


class RefusalError(Exception):
    def __init__(self, status: int, message: str, *headers: Header) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def check_length(length: int) -> None:
    if length > MAX_BODY_BYTES:
        raise RefusalError(413, f"the body is past the limit of {MAX_BODY_BYTES:,} bytes")


async def read_rest(start: bytes, receive: Receive) -> bytes:
    """A body that did not come in one piece."""
    body = bytearray(start)
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += message["body"]
                check_length(len(body))
                if not message["more_body"]:
                    return bytes(body)
    except TimeoutError:
        pass
    raise RefusalError(408, "the body did not arrive whole", (b"connection", b"close"))
