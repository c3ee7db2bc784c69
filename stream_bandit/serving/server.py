"""Listening, and draining when stopped."""

import ipaddress
import logging
import socket

import uvicorn

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError, OperationError, quote
from stream_bandit.serving.app import App
from stream_bandit.serving.connection import Connection
from stream_bandit.serving.source import Source
from stream_bandit.settings.serving import ServingSettings

_DRAIN_SECONDS = 10
# Longer than common load balancers keep an idle connection, so that they close it first.
_IDLE_SECONDS = 75
log = logging.getLogger(__name__)


class Server:
    """It takes its port at once, so that a bad address is found before any slow work."""

    def __init__(self, settings: ServingSettings) -> None:
        self._token, self._host = settings.secret(), settings.host
        self._socket = _bind(settings.host, settings.port, secured=self._token is not None)
        host, port = self._socket.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._config = uvicorn.Config(
            "",
            loop="uvloop",
            http=Connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            workers=1,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        self._server = uvicorn.Server(self._config)

    def run(self, source: Source) -> None:
        """Serve until `stop`, and then finish the requests under way."""
        _load_kernels(source.chooser.policy)
        self._config.app = App(source, self._token, self._host)
        self._socket.listen()
        log.info("serving on %s; the calls are described at %s/docs", self.url, self.url)
        self._server.run([self._socket])

    def stop(self) -> None:
        """Safe to call from another thread, or from a signal's handler."""
        self._server.should_exit = True

    def close(self) -> None:
        self._socket.close()


def _bind(host: str, port: int, *, secured: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError, ValueError:
        raise InputError(f"host is {quote(host)}, expected an address of this machine") from None
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not (secured or ipaddress.ip_address(address[0]).is_loopback):
        raise InputError(
            f"host {quote(host)} can be reached from other machines, so it needs a token: "
            "set STREAM_BANDIT_TOKEN, or give --token-file"
        )
    listener = socket.socket(family, kind, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise OperationError(f"could not listen on {host} port {port}: {error.strerror}") from None
    return listener


def _load_kernels(policy: Bandit) -> None:
    """Otherwise the first request of each kind would hold up all others."""
    scratch = Bandit(model=policy.settings.model, actions=["a", "b"])
    scratch.choose({})
    scratch.rank({}, 2)
    scratch.grid({}, {"shelf": ["a", "b"]}, 1, 2)
