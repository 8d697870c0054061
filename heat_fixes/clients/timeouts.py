"""Gives ``request_timeout`` to the clients for Swift and Zaqar.

These two clients make their own connections instead of using the keystoneauth
session. In Heat 18 to 27 they have no timeout, and so wait without end for a
service that has gone silent.

Either client library may be missing, so this module does not import Heat's
plugins for them. ``backend.py`` combines each class here with Heat's at run
time, and ``super()`` then leads to Heat's class.
"""

from __future__ import annotations

import functools
from typing import Any

from heat.engine.clients import client_plugin

from heat_fixes import opts

# zaqarclient's Client. The plugin does not depend on that library.
ZaqarClient = Any


class SwiftClientPlugin(client_plugin.ClientPlugin):
    """Adds a timeout to the client that Heat's Swift plugin makes."""

    def _create(self) -> object:
        connection = super()._create()
        connection.timeout = opts.get().request_timeout
        return connection


class ZaqarClientPlugin(client_plugin.ClientPlugin):
    """Adds a timeout to each client that Heat's Zaqar plugin makes."""

    def _create(self) -> ZaqarClient:
        return _with_timeout(super()._create())

    def create_for_tenant(
        self, *args: object, **kwargs: object
    ) -> ZaqarClient | None:
        """Return Heat's client for a project, if any, with a timeout."""
        client = super().create_for_tenant(*args, **kwargs)
        return _with_timeout(client) if client else None

    def create_from_signed_url(
        self, *args: object, **kwargs: object
    ) -> ZaqarClient:
        """Return Heat's client for a signed URL, with a timeout."""
        return _with_timeout(super().create_from_signed_url(*args, **kwargs))


def _with_timeout(client: ZaqarClient) -> ZaqarClient:
    """Give a timeout to each HTTP request of a client, and return the client.

    zaqarclient has no setting for a timeout, and makes a new transport for
    each call, so the method that makes the transport is wrapped.
    """
    get_transport = client._get_transport

    def get_transport_with_timeout(request: object) -> object:
        transport = get_transport(request)
        # A websocket transport has no HTTP client.
        if http_client := getattr(transport, 'client', None):
            http_client.request = functools.partial(
                http_client.request, timeout=opts.get().request_timeout
            )
        return transport

    client._get_transport = get_transport_with_timeout
    return client
