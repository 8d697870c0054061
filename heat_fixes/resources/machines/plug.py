"""One port's move off a server or onto it.

Heat 18 to 27 fail on a passing 409 or a lost reply, and count their looks.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from heat_fixes.clients import cloud, volumes
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.diagnosis import command
from heat_fixes.kinds import neutron
from heat_fixes.resources.machines import reconciler
from heat_fixes.resources.machines.reconciler import Decision, Fail, Send, Wait

_PAUSE_SECONDS = 3
_REFUSAL_SECONDS = 120
_WORK_SECONDS = 180  # libvirt gives up on a guest after 160
_MOST_ACCEPTED = 2


class _Move(reconciler.Reconciler):
    def __init__(self, resource: Any, server_id: str, port_id: str) -> None:
        super().__init__()
        self._resource = resource
        self._server_id, self._port_id = server_id, port_id

    def _holder(self) -> str | None:
        """The port's server or other device. None if the port has gone."""
        port = cloud.of(self._resource).get(neutron.PORT, self._port_id)
        return port['device_id'] if port else None

    def _ask(self, method: str, *args: Any) -> Answer:
        servers = self._resource.client('nova').servers
        return volumes.ask(
            'Nova', lambda: getattr(servers, method)(self._server_id, *args)
        )


class Observed(NamedTuple):
    done: bool
    obstacle: str = ''


def _decide(observed: Observed, history: History, now: float) -> Decision:
    if observed.done:
        return None
    if observed.obstacle:
        return Fail(observed.obstacle)
    since = now - history.last_at
    if history.ended(Outcome.ACCEPTED):
        if since < _WORK_SECONDS:
            return Wait('Nova is at work on it')
        if history.accepted >= _MOST_ACCEPTED:
            return Fail('Nova accepted the request, and nothing came of it.')
    elif history.ended(Outcome.UNKNOWN):
        if history.losses.are_hopeless(now):
            return Fail(history.last.detail)
        if now < history.losses.resend_at():
            return Wait('the last request may still take effect')
    elif history.sent:
        if now - history.same_since >= _REFUSAL_SECONDS:
            return Fail(history.last.detail)
        if since < _PAUSE_SECONDS:
            return Wait(history.last.detail)
    return Send(history.last.detail or 'Nova is at work on it')


class Unplug(_Move):
    decide = staticmethod(_decide)

    def __init__(self, resource: Any, server_id: str, port_id: str) -> None:
        super().__init__(resource, server_id, port_id)
        self.task = f'take port {port_id} off server {server_id}'

    def observe(self) -> Observed:
        return Observed(self._holder() != self._server_id)

    def act(self) -> Answer:
        return self._ask('interface_detach', self._port_id)


class Plug(_Move):
    decide = staticmethod(_decide)

    def __init__(self, resource: Any, server_id: str, port_id: str) -> None:
        super().__init__(resource, server_id, port_id)
        self.task = f'give port {port_id} back to server {server_id}'

    def observe(self) -> Observed:
        holder = self._holder()
        if holder in ('', self._server_id):
            return Observed(holder == self._server_id)
        see = command('port', 'show', self._port_id)
        return Observed(False, f'it has gone or has been taken. See {see}.')

    def act(self) -> Answer:
        return self._ask('interface_attach', self._port_id, None, None)
