"""Ends a reply that arrives too slowly.

The timeout of requests applies to each read from the socket, and not to the
whole reply. A peer that sends a byte now and then could therefore hold a
request without end. This module applies the same timeout once to all of a
reply's headers, and once to all of its body.
"""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Iterator
from typing import Any

import requests
import urllib3

from heat_fixes import action_context, opts


@contextlib.contextmanager
def _cut_off(
    descriptor: int, seconds: float, error_class: type[Exception]
) -> Iterator[None]:
    """Shut a socket down and raise, if a block lasts more than some seconds.

    The block is reading from the socket that has this file descriptor, and the
    shutdown makes that read return.
    """
    # This makes a duplicate, so closing it leaves the connection open.
    sock = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)
    timed_out = threading.Event()

    def shut_down() -> None:
        timed_out.set()
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(seconds, shut_down)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        sock.close()
        if timed_out.is_set():
            raise error_class('the reply was too slow')


def read_body(
    seconds: float, response: requests.Response, **kwargs: object
) -> None:
    """Read a reply's whole body, or raise ReadTimeout after some seconds.

    With ``seconds`` bound, this function is a "response" hook for requests.
    """
    try:
        descriptor = response.raw.fileno()
    except (AttributeError, OSError, ValueError):  # there is no body to read
        return
    with _cut_off(descriptor, seconds, requests.ReadTimeout):
        _ = response.content


def _with_deadlines(pool_class: Any) -> type:
    """Return a subclass of a urllib3 pool, whose connections have limits."""

    class Connection(pool_class.ConnectionCls):
        def connect(self) -> None:
            """Connect, within ``request_timeout`` at most.

            A request that is unsafe to repeat has a longer timeout, but the
            longer wait is of use only once the request has been sent.
            """
            limit = min(self.timeout, opts.get().request_timeout)
            with action_context.replaced(self, timeout=limit):
                super().connect()

        def getresponse(self, *args: object, **kwargs: object) -> object:
            """Read all of a reply's headers within one timeout."""
            with _cut_off(self.sock.fileno(), self.timeout, socket.timeout):
                return super().getresponse(*args, **kwargs)

    attributes = {'ConnectionCls': Connection}
    return type(pool_class.__name__, (pool_class,), attributes)


_POOL_CLASSES = {
    'http': _with_deadlines(urllib3.HTTPConnectionPool),
    'https': _with_deadlines(urllib3.HTTPSConnectionPool),
}


def limit_header_time(session: requests.Session) -> None:
    """Make a session's timeout cover all of a reply's headers together.

    This has no effect on a request that goes through an HTTP proxy, for which
    requests uses other pools.
    """
    for adapter in session.adapters.values():
        if isinstance(adapter, requests.adapters.HTTPAdapter):
            adapter.poolmanager.pool_classes_by_scheme = _POOL_CLASSES
