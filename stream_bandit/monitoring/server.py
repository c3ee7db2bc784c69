"""A small HTTP server for `/metrics`, `/healthz` and the live page."""

import ipaddress
import json
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Protocol
from urllib.parse import urlsplit

from stream_bandit.errors import InputError, OperationError
from stream_bandit.monitoring.metrics import METRICS_TYPE
from stream_bandit.monitoring.page import live_page
from stream_bandit.monitoring.report import Report

_TEXT = "text/plain; charset=utf-8"
log = logging.getLogger(__name__)


class Subject(Protocol):
    """What a port tells about."""

    def report(self) -> Report: ...
    def metrics(self) -> bytes: ...
    def health(self) -> dict[str, Any]:
        """With `healthy`, which decides the status code."""


@contextmanager
def serve_monitor(subject: Subject, host: str, port: int) -> Iterator[str]:
    """Serve from threads of its own, and give the address."""
    try:
        server = _Server(subject, host, port)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        bound, port = server.socket.getsockname()[:2]
        url = f"http://[{bound}]:{port}/" if ":" in bound else f"http://{bound}:{port}/"
        log.info(
            "the live page, /metrics and /healthz are at %s", url, extra={"figures": {"url": url}}
        )
        try:
            yield url
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, subject: Subject, host: str, port: int) -> None:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        self.address_family, *_, address = min(found, key=lambda each: each[0])  # IPv4 first
        super().__init__(address, _Handler)  # type: ignore[arg-type]
        self.subject, self.on_loopback = subject, _is_loopback(str(address[0]))

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a request failed", exc_info=True)  # mostly a client that hung up


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        try:
            status, kind, body = self._answer()
        except (InputError, OperationError) as error:
            status, kind, body = HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, f"{error}\n".encode()
        except Exception:
            log.exception("could not answer a request on the monitoring port")
            status, kind, body = HTTPStatus.INTERNAL_SERVER_ERROR, _TEXT, b"see the logs\n"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not worth a line each."""

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        subject = self.server.subject
        # A web page could otherwise read this port by pointing its own name at loopback.
        if self.server.on_loopback and not _names_loopback(self.headers.get("Host", "localhost")):
            return HTTPStatus.FORBIDDEN, _TEXT, b"ask for localhost, or set --metrics-host\n"
        match self.path.partition("?")[0]:
            case "/":
                page = live_page(subject.report())
                return HTTPStatus.OK, "text/html; charset=utf-8", page.encode()
            case "/metrics":
                return HTTPStatus.OK, METRICS_TYPE, subject.metrics()
            case "/healthz":
                health = subject.health()
                status = HTTPStatus.OK if health["healthy"] else HTTPStatus.SERVICE_UNAVAILABLE
                return status, "application/json", json.dumps(health).encode()
        return HTTPStatus.NOT_FOUND, _TEXT, b"there are /, /metrics and /healthz\n"


def _names_loopback(host_header: str) -> bool:
    try:
        return _is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
