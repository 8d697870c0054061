"""Detaches a port from a server, or attaches it, for a server's replace.

Heat 18 to 27 fail on a temporary 409 or on a lost reply, and give up after a
fixed number of polls.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from heat_fixes.clients import cloud, volumes
from heat_fixes.clients.answers import Answer
from heat_fixes.kinds import neutron
from heat_fixes.resources import reconciler
from heat_fixes.text import command

if TYPE_CHECKING:
    from heat.engine.resources.openstack.nova.server import Server


class _PortChange(reconciler.Reconciler):
    """The base class for a change to one port of one server."""

    task_format: str  # the task, with {} for the port and then for the server

    def __init__(self, server: Server, port_id: str) -> None:
        super().__init__()
        self.task = self.task_format.format(port_id, server.resource_id)
        self.server, self.port_id = server, port_id

    def device_id(self) -> str | None:
        """Return the port's device: '' if it is free, None if it has gone."""
        port = cloud.of(self.server).get(neutron.PORT, self.port_id)
        return port['device_id'] if port else None


class DetachPort(_PortChange):
    """Detaches a port from a server, if the server has the port."""

    task_format = 'take port {} off server {}'

    def step(self) -> str | None:
        """Read the port, and ask for the detach while the server has it."""
        if self.device_id() != self.server.resource_id:
            return None
        return self.send_when_due(self._send)

    def _send(self) -> Answer:
        detach = self.server.client('nova').servers.interface_detach
        server_id = self.server.resource_id
        return volumes.ask('Nova', lambda: detach(server_id, self.port_id))


class AttachPort(_PortChange):
    """Attaches a port to a server, unless the server has the port already."""

    task_format = 'give port {} back to server {}'

    def step(self) -> str | None:
        """Read the port, and ask for the attach while the port is free."""
        device_id = self.device_id()
        if device_id == self.server.resource_id:
            return None
        if device_id != '':
            see = command('port', 'show', self.port_id)
            raise self.failure(f'it has gone or has been taken. See {see}.')
        return self.send_when_due(self._send)

    def _send(self) -> Answer:
        attach = self.server.client('nova').servers.interface_attach
        server_id = self.server.resource_id
        # The last two arguments are a network and an address.
        return volumes.ask(
            'Nova', lambda: attach(server_id, self.port_id, None, None)
        )
