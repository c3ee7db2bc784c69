"""The ASGI application: from a request to its call or page, and from an error to its status."""

import inspect
import logging
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

import msgspec

from stream_bandit.errors import InputError, OperationError, quote
from stream_bandit.monitoring import METRICS_TYPE, live_page
from stream_bandit.serving import openapi
from stream_bandit.serving.access import Access
from stream_bandit.serving.calls import CALLS
from stream_bandit.serving.http import (
    HTML,
    JSON,
    Header,
    Receive,
    RefusalError,
    Send,
    check_length,
    read_rest,
)
from stream_bandit.serving.messages import Problem
from stream_bandit.serving.metrics import Metrics
from stream_bandit.serving.source import Source

_PUBLIC = ("/healthz", "/docs", "/openapi.json")
_PROMETHEUS = (b"content-type", METRICS_TYPE.encode())
_LONGEST_ERROR = 500
_encode = msgspec.json.Encoder().encode
log = logging.getLogger(__name__)


class App:
    def __init__(self, source: Source, token: str | None = None, host: str = "localhost") -> None:
        self._source, self._access, self._metrics = source, Access(token, host), Metrics(source)
        self._calls = {
            path: (
                msgspec.json.Decoder[Any](openapi.body_of(call)).decode,
                call.run,
                inspect.iscoroutinefunction(call.run),
            )
            for path, call in CALLS.items()
        }
        spec = openapi.specification(secured=token is not None)
        described, docs = _encode(spec), openapi.page(spec).encode()
        self._pages: dict[str, tuple[Header, Callable[[], bytes]]] = {
            "/": (HTML, lambda: live_page(now).encode() if (now := source.report()) else docs),
            "/healthz": (JSON, lambda: _encode(source.health())),
            "/metrics": (_PROMETHEUS, self._metrics.text),
            "/openapi.json": (JSON, lambda: described),
            "/docs": (HTML, lambda: docs),
        }

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        began, path, method = perf_counter(), scope["path"], scope["method"]
        given, status, headers = dict(scope["headers"]), 200, [JSON]
        try:
            if path not in _PUBLIC:
                self._access.check(method, given)
            if method == "POST" and path in self._calls:
                check_length(int(given.get(b"content-length", 0)))
                message = await receive()
                body = message.get("body", b"")
                if message.get("more_body", True):
                    body = await read_rest(body, receive)
                decode, run, waits = self._calls[path]
                answer = run(self._source, _parse(decode, body))
                body = _encode(await answer if waits else answer)
            else:
                headers[0], body = self._page(method, path)
        except Exception as error:
            refusal = _refusal_of(error)
            status, headers = refusal.status, [JSON, *refusal.headers]
            body = _encode(Problem(str(refusal)[:_LONGEST_ERROR]))
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        known = path in self._calls or path in self._pages
        self._metrics.note(path if known else "other", status, perf_counter() - began)

    def _page(self, method: str, path: str) -> tuple[Header, bytes]:
        if path in self._calls:
            raise RefusalError(405, f"{path} takes POST", (b"allow", b"POST"))
        if path not in self._pages:
            raise RefusalError(404, f"there is no {quote(path)}; /docs lists the calls")
        if method not in ("GET", "HEAD"):
            raise RefusalError(405, f"{path} takes GET", (b"allow", b"GET, HEAD"))
        kind, make = self._pages[path]
        return kind, make()


def _parse(decode: Callable[[bytes], Any], body: bytes) -> Any:
    check_length(len(body))
    try:
        return decode(body)
    except msgspec.ValidationError as error:
        cause, _, field = str(error).partition(" - at `$")
        cause = cause[0].lower() + cause[1:]
        raise InputError(f"{field.strip('.`') or 'the body'}: {cause}") from None
    except RecursionError:
        raise InputError("the body is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"the body is not JSON in UTF-8: {error}") from None


def _refusal_of(error: Exception) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, InputError):
        return RefusalError(400, str(error))
    if isinstance(error, OperationError):
        return RefusalError(503, str(error), (b"retry-after", b"1"))
    log.error("a request failed", exc_info=error)
    return RefusalError(500, "the server failed; its log has the cause")
