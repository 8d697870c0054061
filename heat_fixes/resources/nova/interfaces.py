"""Detaches a port from a server, or attaches it, for an update or a replace.

Heat 18 to 27 fail on a temporary 409 or on a lost reply, and give up after a
fixed number of polls.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import netaddr

from heat_fixes import errors
from heat_fixes.clients import cloud, volumes
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.kinds import neutron, nova
from heat_fixes.resources import reconciler
from heat_fixes.text import command, sanitize

if TYPE_CHECKING:
    from heat.engine.resources.openstack.nova.server import Server


class ServerNotReady(errors.Blocked):
    """Nova moves no port of a server until a user has changed its state."""


class _PortChange(reconciler.Reconciler):
    """The base class for a change to one port of one server."""

    task_format: str  # the task, with {} for the port and then for the server

    def __init__(self, server: Server, port_id: str) -> None:
        super().__init__()
        self.task = self.task_format.format(port_id, server.resource_id)
        self.server, self.port_id = server, port_id

    def request(self) -> object:
        """Make the call to Nova."""
        raise NotImplementedError

    def device_id(self) -> str | None:
        """Return the port's device: '' if it is free, None if it has gone."""
        port = cloud.of(self.server).get(neutron.PORT, self.port_id)
        return port['device_id'] if port else None

    def send(self) -> Answer:
        """Send the request, and raise if only a user can end its refusal."""
        answer = volumes.ask('Nova', self.request)
        if answer.outcome is Outcome.CONFLICT:
            self._check_server(answer)
        return answer

    def _check_server(self, refusal: Answer) -> None:
        """Raise ServerNotReady if the server's state explains a 409."""
        server_id = self.server.resource_id
        server = volumes.VolumeApi(self.server.stack.clients).server(server_id)
        # An administrator is not bound by a lock, so Nova's words must say so.
        is_locked = server.locked and 'locked' in refusal.detail
        state = 'locked' if is_locked else server.state
        if state in nova.COMMAND_BY_STATE and not server.task:
            words = nova.COMMAND_BY_STATE[state].split()
            raise ServerNotReady(
                f'Run {command("server", *words, server_id)}, and update '
                f'again. Nova moves no port of a server in state {state}.'
            )


class DetachPort(_PortChange):
    """Detaches a port from a server, if the server has the port."""

    task_format = 'take port {} off server {}'

    def step(self) -> str | None:
        """Read the port, and ask for the detach while the server has it."""
        if self.device_id() != self.server.resource_id:
            return None
        return self.send_when_due(self.send)

    def request(self) -> object:
        """Ask Nova to detach the port."""
        servers = self.server.client('nova').servers
        return servers.interface_detach(self.server.resource_id, self.port_id)


class AttachPort(_PortChange):
    """Attaches a port to a server, unless the server has the port already."""

    task_format = 'attach port {} to server {}'

    def step(self) -> str | None:
        """Read the port, and ask for the attach while the port is free."""
        device_id = self.device_id()
        if device_id == self.server.resource_id:
            return None
        # Another server of the stack may be about to give the port up.
        if device_id and not self.has_persisted('taken'):
            return 'another device has the port'
        if device_id != '':
            see = command('port', 'show', self.port_id)
            raise self.failure(f'it has gone or has been taken. See {see}.')
        return self.send_when_due(self.send)

    def request(self) -> object:
        """Ask Nova to attach the port."""
        return self.server.client('nova').servers.interface_attach(
            self.server.resource_id, self.port_id, net_id=None, fixed_ip=None
        )


class AttachAddress(_PortChange):
    """Has Nova make a server a port with one address, and finds that port.

    Only one port of a network can have the address, so a second request is
    refused. ``may_be_sent`` says that an earlier update may have asked for it.
    """

    task_format = 'add address {} to server {}'

    def __init__(
        self, server: Server, network_id: str, address: str, may_be_sent: bool
    ) -> None:
        super().__init__(server, sanitize(address))
        self._network_id, self._address = network_id, address
        self._may_be_sent = may_be_sent

    def step(self) -> str | None:
        """Ask for the port until the server has it, and set ``port_id``."""
        self._may_be_sent |= self.history.ended(
            Outcome.ACCEPTED, Outcome.UNKNOWN
        )
        if self._may_be_sent:
            for port in cloud.of(self.server).list(
                neutron.PORT,
                device_id=self.server.resource_id,
                network_id=self._network_id,
            ):
                addresses = (each['ip_address'] for each in port['fixed_ips'])
                if self._address in netaddr.IPSet(addresses):
                    self.port_id = port['id']
                    return None
        return self.send_when_due(self.send)

    def request(self) -> object:
        """Ask Nova for a new port with the address."""
        return self.server.client('nova').servers.interface_attach(
            self.server.resource_id, None, self._network_id, self._address
        )
