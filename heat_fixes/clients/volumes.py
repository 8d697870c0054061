"""The calls to Nova and Cinder that attach, detach and delete volumes.

The reconcilers in ``resources/cinder`` make all their calls through
``VolumeApi``. It returns plain values instead of the clients' objects and
exceptions, so that a test can run a reconciler on a model of the services.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import requests
from cinderclient import exceptions as cinder_errors
from heat.engine.clients import OpenStackClients
from novaclient import exceptions as nova_errors
from oslo_utils import uuidutils

from heat_fixes import action_context, clock, errors
from heat_fixes.clients import answers
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.kinds.kind import ApiObject, clock_offset, to_epoch
from heat_fixes.text import sanitize

if TYPE_CHECKING:
    from cinderclient.v3.client import Client as CinderClient
    from cinderclient.v3.volume_snapshots import Snapshot
    from novaclient.v2.client import Client as NovaClient

# Two states for a volume or a server, beside those that the services report.
GONE = 'gone'  # the service has answered with a 404
UNREADABLE = 'unreadable'  # the session has made up a 404 during a delete

# Stands for the server's ID in an attachment to a host.
HOST = 'a host'

# The age beyond which an attach or a detach is not believed to be running.
# libvirt gives up on a detach after 160 s, so a much older action that Nova
# shows as unfinished was left by a compute host that crashed.
_LONGEST_ACTION_SECONDS = 900
# How many of a server's latest actions are searched for a running one.
_RECENT_ACTIONS = 5

# By how much an age can be wrong, since timestamps show only whole seconds.
_TIMESTAMP_ERROR_SECONDS = 2

_VOLUMES_ATTACHED = 'os-extended-volumes:volumes_attached'
_CLIENT_ERRORS = (cinder_errors.ClientException, nova_errors.ClientException)
_NOT_FOUND_ERRORS = (cinder_errors.NotFound, nova_errors.NotFound)

_T = TypeVar('_T')


class Attachment(NamedTuple):
    """Cinder's record that a volume is attached to a server."""

    id: str | None = None
    age: float = 0  # seconds since the attach finished, or 0 if not known


class Volume(NamedTuple):
    """A volume as Cinder shows it."""

    status: str  # Cinder's status, or GONE or UNREADABLE
    attachments: dict[str, Attachment] = {}  # by server ID
    multiattach: bool = False
    size: int | None = None
    type: str | None = None  # the name of its type, or else the ID


class Server(NamedTuple):
    """A server as Nova shows it."""

    state: str  # Nova's vm_state, or GONE or UNREADABLE
    task: str | None = None  # Nova's task_state
    locked: bool = False
    project: str = ''
    # The IDs of the volumes that have delete_on_termination.
    deleted_with_server: Collection[str] = ()


class VolumeApi:
    """Nova's and Cinder's volume calls, through the clients of one context."""

    def __init__(self, clients: OpenStackClients) -> None:
        self._clients = clients

    @property
    def _cinder(self) -> CinderClient:
        return self._clients.client('cinder')

    @property
    def _nova(self) -> NovaClient:
        return self._clients.client('nova')

    def now(self) -> float:
        """Return the monotonic time. A test's model gives its own time."""
        return clock.now()

    def volume(self, volume_id: str) -> Volume:
        """Return a volume's status and its finished attachments."""
        volume = _read(lambda: self._cinder.volumes.get(volume_id))
        if isinstance(volume, str):
            return Volume(status=volume)
        attachments = {}
        for attachment in volume.attachments:
            # A volume can be attached to a host instead of a server.
            holder = attachment.get('server_id') or HOST
            attachments[holder] = Attachment(
                id=attachment.get('attachment_id'),
                age=_age(attachment.get('attached_at')),
            )
        if volume.status in ('available', 'deleting'):
            attachments = {}
        return Volume(
            volume.status,
            attachments,
            multiattach=getattr(volume, 'multiattach', False),
            size=getattr(volume, 'size', None),
            type=getattr(volume, 'volume_type', None),
        )

    def names_of_type(self, name_or_id: str) -> set[str]:
        """Return what a volume of some type may show as its type."""
        if not uuidutils.is_uuid_like(name_or_id):
            return {name_or_id}
        found = _read(lambda: self._cinder.volume_types.get(name_or_id))
        return (
            {name_or_id}
            if isinstance(found, str)
            else {name_or_id, found.name}
        )

    def user_message(self, object_id: str, seconds: float) -> str | None:
        """Return Cinder's latest message about a volume or a backup.

        Return None if there is none from the last ``seconds``, or if it cannot
        be read. The age of a message is taken by Cinder's own clock.
        """
        query = f'resource_uuid={object_id}&sort=created_at:desc&limit=1'
        with contextlib.suppress(Exception), action_context.without_retries():
            reply, body = self._cinder.client.get(
                f'/messages?{query}', microversion='3.5'
            )
            for message in body['messages']:
                age = _age(message['created_at']) + clock_offset(reply)
                if age <= seconds + _TIMESTAMP_ERROR_SECONDS:
                    return sanitize(message['user_message'])
        return None

    def reservations(self, volume_id: str) -> dict[str, Attachment]:
        """Return all of a volume's attachments in Cinder, by server ID.

        The result includes unfinished attachments, which ``volume`` lacks.
        """
        # Without all_tenants, even an administrator sees only one project's.
        query = f'?volume_id={volume_id}&all_tenants=1'
        result = _read(lambda: self._call_attachments('get', query))
        if isinstance(result, str):
            return {}
        _, body = result
        return {
            attachment['instance']: Attachment(attachment['id'])
            for attachment in body['attachments']
            if attachment['instance'] and attachment['volume_id'] == volume_id
        }

    def snapshots(self, volume_id: str) -> list[Snapshot]:
        """Return a volume's snapshots."""
        query = {'volume_id': volume_id}
        list_snapshots = self._cinder.volume_snapshots.list
        with action_context.assuming_nothing():
            if snapshots := list_snapshots(search_opts=query):
                return snapshots
            # Without all_tenants, even an administrator sees one project's.
            return list_snapshots(search_opts={**query, 'all_tenants': 1})

    def server(self, server_id: str) -> Server:
        """Return what decides whether a server can attach or detach."""
        server = _read(lambda: self._nova.servers.get(server_id))
        if isinstance(server, str):
            return Server(state=server)
        fields = server.to_dict()
        return Server(
            state=fields.get('OS-EXT-STS:vm_state') or 'unknown',
            task=fields.get('OS-EXT-STS:task_state'),
            locked=bool(fields.get('locked')),
            project=fields.get('tenant_id', ''),
            deleted_with_server=[
                volume['id']
                for volume in fields.get(_VOLUMES_ATTACHED, ())
                if volume.get('delete_on_termination')
            ],
        )

    def is_mapped(self, server_id: str, volume_id: str) -> bool | None:
        """Return whether Nova shows a volume as attached to a server.

        Return None if Nova's replies were unreadable.
        """
        mapping = _read(
            lambda: self._nova.volumes.get_server_volume(server_id, volume_id)
        )
        if mapping == UNREADABLE:
            return None
        return mapping != GONE

    def action_result(self, server_id: str, request_id: str) -> str:
        """Return the result of the server's action that has this request ID.

        The result is "Error", "Success" or "Running". It is an empty string if
        Nova does not show it: policy or an old microversion may hide an
        action's events, and the callers can do without them.
        """
        with contextlib.suppress(Exception), action_context.assuming_nothing():
            action = self._nova.instance_action.get(server_id, request_id)
            if events := action.to_dict().get('events'):
                return events[0]['result'] or 'Running'
        return ''

    def is_detaching(self, server_id: str) -> bool:
        """Return whether Nova is detaching any volume from a server."""
        return self._is_running(server_id, 'detach_volume')

    def is_queueing(self, server_id: str) -> bool:
        """Return whether an attach to a server would have to wait its turn.

        Nova runs the attaches and detaches of one server one at a time.
        """
        return self._is_running(server_id, 'attach_volume', 'detach_volume')

    def is_moving_a_port(self, server_id: str) -> bool:
        """Return whether Nova is attaching or detaching a server's port."""
        names = 'attach_interface', 'detach_interface'
        return self._is_running(server_id, *names)

    def _is_running(self, server_id: str, *action_names: str) -> bool:
        """Return whether Nova shows a recent, unfinished action of a name."""
        with contextlib.suppress(Exception), action_context.assuming_nothing():
            actions = self._nova.instance_action.list(server_id)
            return any(
                self.action_result(server_id, action.request_id) == 'Running'
                for action in actions[:_RECENT_ACTIONS]
                if action.action in action_names
                and _age(action.start_time) < _LONGEST_ACTION_SECONDS
            )
        return False

    def was_deleted(
        self, server_id: str, is_known_server: bool = True
    ) -> bool:
        """Return whether Nova proves that a server has been deleted.

        A 404 for the server is no proof, since Nova also gives 404 for another
        project's server. But Nova goes on showing the actions of a deleted
        server to those who could see the server, until the actions are
        archived. After that, the only proof is that an administrator finds no
        such server in any project. That needs ``is_known_server``, since the
        ID could otherwise be a container's or a bare-metal node's.
        """
        with (
            contextlib.suppress(*_CLIENT_ERRORS),
            action_context.assuming_nothing(),
        ):
            with contextlib.suppress(nova_errors.NotFound):
                actions = self._nova.instance_action.list(server_id)
                return any(action.action == 'delete' for action in actions)
            if is_known_server and 'admin' in self._clients.context.roles:
                # Nova refuses this query if the caller may not see every
                # project. The first argument asks for no details.
                query = {'all_tenants': 1, 'uuid': server_id}
                return not self._nova.servers.list(False, query)
        return False

    def attach(
        self, server_id: str, volume_id: str, device: str | None
    ) -> Answer:
        """Ask Nova to attach a volume to a server."""

        def send() -> None:
            try:
                self._nova.volumes.create_server_volume(
                    server_id=server_id, volume_id=volume_id, device=device
                )
            except TypeError as error:
                # From microversion 2.101 the reply has no body, which makes
                # novaclient raise, and Nova records the attachment only after
                # it has replied. clients/nova.py avoids 2.101 unless the
                # operator has asked for it.
                if 'NoneType' not in str(error):
                    raise
                raise errors.OutcomeUnknown(
                    'Nova accepted the attach, but nothing came of it'
                ) from None

        return ask('Nova', send)

    def detach(self, server_id: str, volume_id: str) -> Answer:
        """Ask Nova to detach a volume from a server."""
        return ask(
            'Nova',
            lambda: self._nova.volumes.delete_server_volume(
                server_id, volume_id
            ),
        )

    def delete_attachment(self, attachment_id: str | None) -> Answer:
        """Ask Cinder to delete an attachment, without going through Nova.

        The caller must have proof that no guest is using the attachment.
        Cinder's own check is not enough: Cinder asks Nova with the same token,
        and so takes a server that the user cannot see for a deleted one.
        """
        return ask(
            'Cinder',
            lambda: self._call_attachments('delete', f'/{attachment_id}'),
        )

    def delete(self, volume_id: str) -> Answer:
        """Ask Cinder to delete a volume."""
        return ask('Cinder', lambda: self._cinder.volumes.delete(volume_id))

    def extend(self, volume_id: str, size: int) -> Answer:
        """Ask Cinder to extend a volume to a size in GiB."""
        extend = self._cinder.volumes.extend
        return ask('Cinder', lambda: extend(volume_id, size))

    def retype(self, volume_id: str, new_type: str) -> Answer:
        """Ask Cinder to change a volume's type without a migration."""
        retype = self._cinder.volumes.retype
        return ask('Cinder', lambda: retype(volume_id, new_type, 'never'))

    def _call_attachments(
        self, method: str, url_suffix: str
    ) -> tuple[requests.Response, ApiObject]:
        """Call Cinder's attachments API, and return the reply and its body.

        That API needs microversion 3.27. Before release 24, Heat builds the
        client without microversions, so the client's own methods cannot do it.
        """
        send = getattr(self._cinder.client, method)
        return send(f'/attachments{url_suffix}', microversion='3.27')


def _read(get: Callable[[], _T]) -> _T | str:
    """Return the result of ``get``, or GONE or UNREADABLE after a 404."""
    with action_context.assumptions_made() as assumptions:
        try:
            return get()
        except _NOT_FOUND_ERRORS:
            return UNREADABLE if assumptions() else GONE


def ask(service: str, send: Callable[[], object]) -> Answer:
    """Send a request for a change, and return what became of it.

    This is ``answers.ask`` for a ``send`` that calls novaclient or
    cinderclient. ``service`` is the name to show in a message, such as "Nova".
    """
    with (
        action_context.assumptions_made() as assumptions,
        action_context.without_blind_resend(),
    ):
        try:
            request_ids = getattr(send(), 'request_ids', None)
        except errors.OutcomeUnknown as error:
            return answers.lost(error)
        except _CLIENT_ERRORS as error:
            message = sanitize(error.message)
            detail = f'{service} answered HTTP {error.code} ({message})'
            if int(error.code) == 404 and assumptions():
                return Answer(Outcome.GIVEN_UP, detail)
            return answers.refused(int(error.code), detail)
    if isinstance(request_ids, list) and request_ids:
        return Answer(Outcome.ACCEPTED, request_id=request_ids[0])
    return Answer(Outcome.ACCEPTED)


def _age(timestamp: str | None) -> float:
    """Return the seconds since a service's timestamp, or 0 for None."""
    return time.time() - to_epoch(timestamp) if timestamp else 0
