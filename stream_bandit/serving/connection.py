"""What is changed in uvicorn's handling of a connection."""

import asyncio
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEAD_BYTES = 64 * 2**10
_GO_ON = b"HTTP/1.1 100 "  # the caller waits for this before it sends the body


class Connection(HttpToolsProtocol):
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._answer = _WholeAnswers(transport)
        self.transport = cast("asyncio.Transport", self._answer)

    def data_received(self, data: bytes | memoryview) -> None:
        """httptools would buffer a request's headers without limit, before any token is checked."""
        super().data_received(data)
        if self.cycle is not None and self.cycle.scope is self.scope:  # the headers are whole
            self._head_bytes = 0
        elif self._head_bytes > _MAX_HEAD_BYTES:
            self.send_400_response("The headers are too long.")
        else:
            self._head_bytes += len(data)

    def on_response_complete(self) -> None:
        self._answer.flush()
        super().on_response_complete()


class _WholeAnswers:
    """uvicorn writes an answer's headers and body apart, which takes two packets."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        self._held += data
        if self._held.startswith(_GO_ON):
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)

    def close(self) -> None:
        self.flush()
        self._transport.close()
