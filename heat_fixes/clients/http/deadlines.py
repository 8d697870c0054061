"""Ends a reply that arrives too slowly.

requests limits each read from the socket, so a peer that sends a byte now and
then could hold a call for good.
"""

import contextlib
import socket
import threading
from collections.abc import Iterator
from typing import Any

import requests
import urllib3

from heat_fixes import action_context, opts


@contextlib.contextmanager
def _cut_off(descriptor: int, seconds: float, late: type) -> Iterator[None]:
    """Raise ``late`` if the block is still reading after so long."""
    line = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)
    cut = threading.Event()

    def hang_up() -> None:
        cut.set()
        with contextlib.suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(seconds, hang_up)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        line.close()
        if cut.is_set():
            raise late('the reply was too slow')


def read_body(seconds: float, reply: Any, **kwargs: Any) -> None:
    """A hook for requests, which reads a reply's whole body."""
    try:
        descriptor = reply.raw.fileno()
    except (AttributeError, OSError, ValueError):  # there is no body to read
        return
    with _cut_off(descriptor, seconds, requests.ReadTimeout):
        _ = reply.content


def _bounded(pool: Any) -> type:
    class Connection(pool.ConnectionCls):
        def connect(self) -> None:
            """Only a request that has been sent is worth a long wait."""
            limit = min(self.timeout, opts.get().request_timeout)
            with action_context.replaced(self, timeout=limit):
                super().connect()

        def getresponse(self, *args: Any, **kwargs: Any) -> Any:
            with _cut_off(self.sock.fileno(), self.timeout, socket.timeout):
                return super().getresponse(*args, **kwargs)

    return type(pool.__name__, (pool,), {'ConnectionCls': Connection})


_POOLS = {
    'http': _bounded(urllib3.HTTPConnectionPool),
    'https': _bounded(urllib3.HTTPSConnectionPool),
}


def bound_headers(session: requests.Session) -> None:
    """Give all of a reply's headers the time that one read has."""
    for adapter in session.adapters.values():
        if isinstance(adapter, requests.adapters.HTTPAdapter):
            adapter.poolmanager.pool_classes_by_scheme = _POOLS
