"""The calls to Nova and Cinder that the volume state machines make.

Replies come back as plain values, so that the machines can run on a model.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from cinderclient import exceptions as cinder_errors
from novaclient import exceptions as nova_errors

from heat_fixes import action_context, clock, errors
from heat_fixes.clients import answers
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.kinds.kind import to_epoch
from heat_fixes.text import sanitize

# Beside the services' own states: a real 404, and one that was only assumed.
GONE = 'gone'
UNREADABLE = 'unreadable'

# libvirt gives up after 160 s; an older record is a crashed host's.
_LONGEST_DETACH_SECONDS = 900

_ATTACHED = 'os-extended-volumes:volumes_attached'
_CLIENT_ERRORS = (cinder_errors.ClientException, nova_errors.ClientException)
_NOT_FOUND = (cinder_errors.NotFound, nova_errors.NotFound)


class Attachment(NamedTuple):
    id: str | None = None
    age: float = 0  # seconds since it was completed


class Volume(NamedTuple):
    status: str
    attachments: dict[str, Attachment] = {}  # by server
    multiattach: bool = False


class Server(NamedTuple):
    state: str
    task: str | None = None
    locked: bool = False
    project: str = ''
    takes_along: Collection[str] = ()  # volumes with delete_on_termination


class VolumeApi:
    def __init__(self, clients: Any) -> None:
        self._clients = clients

    @property
    def _cinder(self) -> Any:
        return self._clients.client('cinder')

    @property
    def _nova(self) -> Any:
        return self._clients.client('nova')

    def now(self) -> float:
        return clock.now()

    def volume(self, volume_id: str) -> Volume:
        found = _read(lambda: self._cinder.volumes.get(volume_id))
        if isinstance(found, str):
            return Volume(found)
        attachments = {
            each.get('server_id') or 'a host': Attachment(
                each.get('attachment_id'), _age(each.get('attached_at'))
            )
            for each in found.attachments
        }
        if found.status in ('available', 'deleting'):
            attachments = {}
        multiattach = getattr(found, 'multiattach', False)
        return Volume(found.status, attachments, multiattach)

    def reservations(self, volume_id: str) -> dict[str, Attachment]:
        """Unfinished attachments too, which the volume itself leaves out."""
        # Even an administrator is shown only one project's unasked.
        query = f'?volume_id={volume_id}&all_tenants=1'
        found = _read(lambda: self._attachments('get', query))
        listed = [] if isinstance(found, str) else found[1]['attachments']
        return {
            each['instance']: Attachment(each['id'])
            for each in listed
            if each['instance'] and each['volume_id'] == volume_id
        }

    def snapshots(self, volume_id: str) -> list[Any]:
        query = {'volume_id': volume_id}
        listing = self._cinder.volume_snapshots.list
        with action_context.assuming_nothing():
            # Even an administrator is shown only one project's unasked.
            return listing(search_opts=query) or listing(
                search_opts={**query, 'all_tenants': 1}
            )

    def server(self, server_id: str) -> Server:
        found = _read(lambda: self._nova.servers.get(server_id))
        if isinstance(found, str):
            return Server(found)
        fields = found.to_dict()
        return Server(
            fields.get('OS-EXT-STS:vm_state') or 'unknown',
            fields.get('OS-EXT-STS:task_state'),
            bool(fields.get('locked')),
            fields.get('tenant_id', ''),
            [
                each['id']
                for each in fields.get(_ATTACHED, ())
                if each.get('delete_on_termination')
            ],
        )

    def is_mapped(self, server_id: str, volume_id: str) -> bool | None:
        """Whether Nova has the attachment. None if it could not be read."""
        found = _read(
            lambda: self._nova.volumes.get_server_volume(server_id, volume_id)
        )
        return None if found == UNREADABLE else found != GONE

    def detach_result(self, server_id: str, request_id: str) -> str:
        """'Error', 'Success', 'Running', or '' if Nova does not show it."""
        # Policy or an old microversion may hide this, and we can do without.
        with contextlib.suppress(Exception), action_context.assuming_nothing():
            action = self._nova.instance_action.get(server_id, request_id)
            for event in action.to_dict().get('events', ()):
                return event['result'] or 'Running'
        return ''

    def is_detaching(self, server_id: str) -> bool:
        """Whether Nova is at work on a recent detach, of whichever volume."""
        return self._is_running(server_id, 'detach_volume')

    def is_queueing(self, server_id: str) -> bool:
        """Whether an attach to this server would have to wait its turn."""
        return self._is_running(server_id, 'attach_volume', 'detach_volume')

    def _is_running(self, server_id: str, *actions: str) -> bool:
        with contextlib.suppress(Exception), action_context.assuming_nothing():
            return any(
                self.detach_result(server_id, each.request_id) == 'Running'
                for each in self._nova.instance_action.list(server_id)[:5]
                if each.action in actions
                and _age(each.start_time) < _LONGEST_DETACH_SECONDS
            )
        return False

    def was_deleted(self, server_id: str) -> bool:
        """Whether Nova's record proves what a 404 does not.

        Nova gives 404 for another project's server too, but goes on showing
        the actions of a deleted one to those who could see it, until they are
        archived. For a caller who sees every project the 404 is proof itself.
        """
        with (
            contextlib.suppress(*_CLIENT_ERRORS),
            action_context.assuming_nothing(),
        ):
            with contextlib.suppress(nova_errors.NotFound):
                actions = self._nova.instance_action.list(server_id)
                return any(each.action == 'delete' for each in actions)
            query = {'all_tenants': 1, 'uuid': server_id}  # or Nova forbids
            is_admin = 'admin' in self._clients.context.roles
            return is_admin and not self._nova.servers.list(False, query)
        return False

    def attach(
        self, server_id: str, volume_id: str, device: str | None
    ) -> Answer:
        def send() -> None:
            try:
                self._nova.volumes.create_server_volume(
                    server_id=server_id, volume_id=volume_id, device=device
                )
            except TypeError as error:
                # From microversion 2.101 the reply has no body, on which
                # novaclient trips, and Nova makes its mapping afterwards.
                # nova.py avoids 2.101 unless the operator has asked for it.
                if 'NoneType' not in str(error):
                    raise
                raise errors.OutcomeUnknown(
                    'Nova accepted the attach, but nothing came of it'
                ) from None

        return ask('Nova', send)

    def detach(self, server_id: str, volume_id: str) -> Answer:
        return ask(
            'Nova',
            lambda: self._nova.volumes.delete_server_volume(
                server_id, volume_id
            ),
        )

    def delete_attachment(self, attachment_id: str | None) -> Answer:
        """Only on proof that no guest has it.

        Cinder's own check asks Nova as the same caller, and so takes a server
        that the caller cannot see for gone.
        """
        return ask(
            'Cinder', lambda: self._attachments('delete', f'/{attachment_id}')
        )

    def delete(self, volume_id: str) -> Answer:
        return ask('Cinder', lambda: self._cinder.volumes.delete(volume_id))

    def _attachments(self, method: str, tail: str) -> Any:
        # Before Heat 24 the client is built without microversions.
        return getattr(self._cinder.client, method)(
            f'/attachments{tail}', microversion='3.27'
        )


def _read(get: Callable[[], Any]) -> Any:
    with action_context.assumptions_made() as assumed:
        try:
            return get()
        except _NOT_FOUND:
            return UNREADABLE if assumed() else GONE


def ask(service: str, send: Callable[[], Any]) -> Answer:
    with (
        action_context.assumptions_made() as assumed,
        action_context.without_blind_resend(),
    ):
        try:
            request_ids = getattr(send(), 'request_ids', None)
        except errors.OutcomeUnknown as error:
            return answers.lost(error)
        except _CLIENT_ERRORS as error:
            said = sanitize(error.message)
            detail = f'{service} answered HTTP {error.code} ({said})'
            if int(error.code) == 404 and assumed():
                return Answer(Outcome.GIVEN_UP, detail)
            return answers.refused(int(error.code), detail)
    known = isinstance(request_ids, list) and request_ids
    return Answer(Outcome.ACCEPTED, '', known[0] if known else None)


def _age(timestamp: str | None) -> float:
    return time.time() - to_epoch(timestamp) if timestamp else 0
