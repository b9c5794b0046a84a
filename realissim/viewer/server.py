"""A viser server that prints nothing, never opens a public tunnel, and serves only its own page."""

from __future__ import annotations

import errno
import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import rich
import viser

from realissim.errors import UserError

_PORTS_TRIED = 100


class Server(viser.ViserServer):
    def __init__(self, host: str, port: int) -> None:
        with _silenced():
            super().__init__(host, _free_port(host, port), label="realissim", verbose=False)
        self._websock_server.on_client_connect(self._refuse_other_pages)

    @property
    def url(self) -> str:
        host = socket.gethostname() if self.get_host() in ("", "0.0.0.0", "::") else self.get_host()
        return f"http://{f'[{host}]' if ':' in host else host}:{self.get_port()}"

    @property
    def is_private(self) -> bool:
        return _is_loopback(self.get_host())

    def request_share_url(self, verbose: bool = True) -> None:
        """Any browser may ask for this, whether or not the page has the button."""

    def stop(self) -> None:
        with _silenced():
            super().stop()

    async def _refuse_other_pages(self, client: Any) -> None:
        """A browser lets every site open a WebSocket to loopback, and so see the cameras and press the buttons."""
        connection = self._websock_server._live_connections[client.client_id]
        headers = connection.request.headers if connection.request else {}
        address, origin = headers.get("Host", ""), headers.get("Origin")
        # A site can also point its own name at loopback, and is then its own origin.
        is_misnamed = self.is_private and not _is_loopback(urlsplit(f"//{address}").hostname or "")
        if is_misnamed or (origin is not None and urlsplit(origin).netloc != address):
            connection.transport.abort()  # unlike a polite close, this drops what the page has already sent
            await connection.wait_closed()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _free_port(host: str, first: int) -> int:
    """Given an address that it cannot have, viser would wait for ever."""
    if not 0 <= first <= 65535:
        raise UserError(f"The viewer's port must be from 0 to 65535, not {first}.")
    problem: object = None
    for port in range(first, min(first + _PORTS_TRIED, 65536)):
        try:
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except (OSError, TypeError) as error:
            problem = error
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                break
        else:
            return port
    raise UserError(f"The viewer cannot listen on {host}, port {first}: {problem}. Choose another address or port.")


@contextmanager
def _silenced() -> Iterator[None]:
    console = rich.get_console()
    was_quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was_quiet
