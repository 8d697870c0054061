"""One port's move off a server or onto it.

Heat 18 to 27 fail on a passing 409 or a lost reply, and count their looks.
"""

from __future__ import annotations

from typing import Any

from heat_fixes.clients import cloud, volumes
from heat_fixes.clients.answers import Answer
from heat_fixes.kinds import neutron
from heat_fixes.resources import reconciler
from heat_fixes.text import command


class _Move(reconciler.Reconciler):
    wording: str  # of the task

    def __init__(self, server: Any, port_id: str) -> None:
        super().__init__()
        self.task = self.wording.format(port_id, server.resource_id)
        self._server, self._port_id = server, port_id

    def _holder(self) -> str | None:
        """The port's server or other device. None if the port has gone."""
        port = cloud.of(self._server).get(neutron.PORT, self._port_id)
        return port['device_id'] if port else None

    def _ask(self, method: str, *more: None) -> Answer:
        send = getattr(self._server.client('nova').servers, method)
        ids = self._server.resource_id, self._port_id
        return volumes.ask('Nova', lambda: send(*ids, *more))


class DetachPort(_Move):
    wording = 'take port {} off server {}'

    def step(self) -> str | None:
        if self._holder() != self._server.resource_id:
            return None
        return self.send_when_due(lambda: self._ask('interface_detach'))


class AttachPort(_Move):
    wording = 'give port {} back to server {}'

    def step(self) -> str | None:
        holder = self._holder()
        if holder == self._server.resource_id:
            return None
        if holder != '':
            see = command('port', 'show', self._port_id)
            raise self.failure(f'it has gone or has been taken. See {see}.')
        return self.send_when_due(
            lambda: self._ask('interface_attach', None, None)
        )
