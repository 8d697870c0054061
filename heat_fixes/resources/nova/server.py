"""The type ``OS::Nova::Server``: its create, suspend, resume and delete.

``update.py`` and ``networks.py`` have the server's update in place, and
``replace.py`` has its replace.
"""

from __future__ import annotations

import contextlib
import functools

from heat.engine.clients.progress import ServerDeleteProgress
from heat.engine.resources.openstack.nova import server
from neutronclient.common import exceptions as neutron_errors
from novaclient import exceptions as nova_errors

from heat_fixes import action_context, compat, features
from heat_fixes.clients.recovery import resend
from heat_fixes.clients.recovery.journal import Entry
from heat_fixes.kinds import neutron, nova
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.resources import (
    assumed,
    final_snapshot,
    siblings,
    stack_snapshots,
)
from heat_fixes.resources.nova import networks, replace, update
from heat_fixes.resources.overrides import overrides


class Server(
    stack_snapshots.StackSnapshotMixin,
    siblings.AwaitsRouter,
    replace.ReplaceMixin,
    networks.NetworksMixin,
    update.UpdateMixin,
    server.Server,
):
    """The plugin's ``OS::Nova::Server``."""

    creates = nova.SERVER, neutron.PORT
    is_parent = True

    # The create.

    @overrides(features.RESUME)
    def handle_create(self) -> str:
        """Ask for the server, unless a resumed create has its ID already.

        Storing the ID is the last thing that Heat's handler does.
        """
        if self.resumed and self.resource_id:
            return self.resource_id
        return super().handle_create()

    def awaited_change(self, error: Exception) -> str | None:
        """Wait for a router only if the journal makes a second try safe."""
        if not features.is_enabled(features.CREATE_RECOVERY):
            return None
        return super().awaited_change(error)

    @overrides(features.CREATE_RECOVERY)
    def _data_update_ports(
        self, port_id: str, action: str, port_type: str = 'internal_ports'
    ) -> None:
        """Change Heat's stored list of ports, but add no port twice.

        A handler that runs again is given the same ports by the journal.
        """
        is_listed_already = (
            action == 'add'
            and action_context.current().journal is not None
            and {'id': port_id} in self._data_get_ports(port_type)
        )
        if not is_listed_already:
            super()._data_update_ports(port_id, action, port_type)

    def entries_of_1_0_0(self) -> list[Entry]:
        """Return an entry that finds the server of release 1.0.0 by name."""
        match = {'name': self.physical_resource_name()}
        return [
            Entry(nova.SERVER.name, parent='', slot='', match=match, sent=1)
        ]

    def objects_in_use(self) -> set[str]:
        """Return the IDs of the server and of its internal ports."""
        port_ids = (port['id'] for port in self._data_get_ports())
        return {self.resource_id, *port_ids}

    def requested_networks(self) -> ApiObject | None:
        """Return the server's networks in the form that ``nova.is_on`` takes.

        Return None if the properties leave the choice of networks to Nova.
        """
        try:
            with action_context.assuming_nothing():
                entries = self.properties[self.NETWORKS]
        except ValueError:  # a name in the property cannot be resolved
            return nova.UNKNOWN_NETWORKS
        allocate_network = self._str_network(entries)
        if not entries or allocate_network == self.NETWORK_AUTO:
            return None
        if allocate_network:  # its other value is "none"
            entries = []
        ids = self.objects_in_use() | {
            network.get(key)
            for network in entries
            for key in ('network', 'port')
        }
        return {'count': len(entries), 'ids': sorted(filter(None, ids))}

    def requested_fields(self) -> ApiObject:
        """Return the flavor and the image that the server must show.

        If the name of either does not lead to an ID, no server will match.
        """
        with action_context.assuming_nothing():
            ids = {
                key: self.properties[key] for key in (self.FLAVOR, self.IMAGE)
            }
        return {key: {'id': value} for key, value in ids.items() if value}

    # Suspend and resume.

    @overrides(features.HANGS)
    def check_suspend_complete(self, server_id: str) -> bool:
        """Poll the suspend, and raise if Nova has given it up.

        Heat 18 to 27 wait until the stack's timeout after a failed suspend.
        """
        is_complete = super().check_suspend_complete(server_id)
        if not is_complete:
            self.client_plugin().check_action(server_id, 'suspend')
        return is_complete

    @overrides(features.HANGS)
    def check_resume_complete(self, server_id: str) -> bool:
        """Poll the server's resume, and raise if Nova has given it up.

        Heat 18 to 27 wait until the stack's timeout after a failed resume.
        """
        is_complete = super().check_resume_complete(server_id)
        if not is_complete:
            self.client_plugin().check_action(server_id, 'resume')
        return is_complete

    # The delete.

    @overrides(features.CREATE_RECOVERY)
    def handle_snapshot_delete(
        self, state: tuple[str, str]
    ) -> ServerDeleteProgress | None:
        """Ask for the server's final image, unless that image has been begun.

        An engine that has died may have begun the image, and so may a request
        whose reply was lost. ``state`` is the resource's before the delete.
        """
        _, status = state
        if status == self.FAILED or not self.resource_id:
            return super().handle_snapshot_delete(state)  # it makes no image
        if image_id := final_snapshot.begun_earlier(self, self._list_images):
            return self._progress_for(image_id)
        if self.resumed and not self.server_exists():
            # Heat deletes the server only once its image is finished.
            return self._delete()
        ask = functools.partial(super().handle_snapshot_delete, state)
        send = functools.partial(resend.after_resets, ask, self._find_image)
        try:
            return resend.until_settled(
                send, self._find_image, action_context.LATE_SECONDS
            )
        except nova_errors.NotFound:
            # Heat 18 to 27 fail this delete if the server has gone already.
            with action_context.assuming_nothing():
                if self.server_exists():
                    raise
            return self._delete()

    def _find_image(self) -> ServerDeleteProgress | None:
        """Return progress for the image that this delete has begun, if any.

        An error counts as no image, at the risk of a second one. Otherwise the
        delete would fail, and Heat deletes a FAILED server with no image.
        """
        with contextlib.suppress(Exception), action_context.without_retries():
            if image_id := final_snapshot.find(self, self._list_images):
                return self._progress_for(image_id)
        return None

    def _progress_for(self, image_id: str) -> ServerDeleteProgress:
        """Return the object with which Heat's check waits for an image."""
        return ServerDeleteProgress(
            self.resource_id, image_id, image_complete=False
        )

    def _list_images(self) -> dict[str, bool]:
        """Return the server's images, each with whether it is unfinished."""
        filters = {'name': self.physical_resource_name()}
        return {
            image['id']: image['status'] in ('queued', 'saving')
            for image in self.client('glance').images.list(filters=filters)
        }

    @overrides(features.DELETE_CLEANUP)
    def _delete_internal_port(self, port_id: str) -> None:
        """Delete a port, or leave it with a server that was assumed gone."""
        try:
            super()._delete_internal_port(port_id)
        except neutron_errors.Forbidden:
            if not assumed.leave_port_with_server(port_id):
                raise

    @overrides(features.DELETE_CLEANUP)
    def _delete_internal_ports(self) -> None:
        """Delete the internal ports, or put that off if the server has them.

        Heat 18 to 26 delete these ports before the server, which Neutron 29
        forbids. ``check_delete_complete`` then deletes them after the server.
        """
        try:
            super()._delete_internal_ports()
        except neutron_errors.Forbidden:
            if compat.release() >= 27:
                raise

    @overrides(features.DELETE_CLEANUP)
    def check_delete_complete(
        self, deleting: ServerDeleteProgress | None
    ) -> bool:
        """Poll the delete, and then delete the internal ports that remain.

        Heat 27 forgets these ports if the server had gone already, in which
        case ``deleting`` is None. Earlier releases try to delete them only
        before the server.
        """
        is_complete = super().check_delete_complete(deleting)
        heat_leaves_ports = not deleting or compat.release() < 27
        if is_complete and heat_leaves_ports and self._data_get_ports():
            super()._delete_internal_ports()
        return is_complete


TYPES = {'OS::Nova::Server': Server}
