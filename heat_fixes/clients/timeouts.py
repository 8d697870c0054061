"""Timeouts for the two clients that make their own connections.

In Heat 18 to 27 a call to Swift or Zaqar waits for good on a silent peer.
Neither class names Heat's as its base, since either client may be missing.
"""

import functools
from typing import Any

from heat.engine.clients import client_plugin

from heat_fixes import opts


class SwiftClientPlugin(client_plugin.ClientPlugin):
    def _create(self) -> Any:
        connection = super()._create()
        connection.timeout = opts.get().request_timeout
        return connection


class ZaqarClientPlugin(client_plugin.ClientPlugin):
    def _create(self) -> Any:
        return _with_timeout(super()._create())

    def create_for_tenant(self, *args: Any, **kwargs: Any) -> Any:
        client = super().create_for_tenant(*args, **kwargs)
        return client and _with_timeout(client)

    def create_from_signed_url(self, *args: Any, **kwargs: Any) -> Any:
        return _with_timeout(super().create_from_signed_url(*args, **kwargs))


def _with_timeout(client: Any) -> Any:
    """zaqarclient takes no timeout, and makes a transport for each call."""
    get_transport = client._get_transport

    def get_bounded_transport(request: Any) -> Any:
        transport = get_transport(request)
        if http := getattr(transport, 'client', None):  # not a websocket
            http.request = functools.partial(
                http.request, timeout=opts.get().request_timeout
            )
        return transport

    client._get_transport = get_bounded_transport
    return client
