"""``OS::Nova::Server``."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from heat.engine.clients import progress
from heat.engine.resources.openstack.nova import server
from neutronclient.common import exceptions as neutron_errors
from novaclient import exceptions as nova_errors

from heat_fixes import action_context, compat, features
from heat_fixes.clients.recovery import journal, resend
from heat_fixes.kinds import neutron, nova
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.resources import (
    assumed,
    final_snapshot,
    siblings,
    stack_snapshots,
)
from heat_fixes.resources.nova import replace, update
from heat_fixes.resources.overrides import overrides


class Server(
    stack_snapshots.StackSnapshotMixin,
    siblings.AwaitsRouter,
    replace.ReplaceMixin,
    update.UpdateMixin,
    server.Server,
):
    creates = nova.SERVER, neutron.PORT
    is_parent = True

    @overrides(features.RESUME)
    def handle_create(self) -> str:
        if self.resumed and self.resource_id:  # which is the handler's end
            return self.resource_id
        return super().handle_create()

    def awaited_change(self, error: Exception) -> str | None:
        """Wait for a router only if the journal makes a second try safe."""
        if not features.is_enabled(features.CREATE_RECOVERY):
            return None
        return super().awaited_change(error)

    @overrides(features.HANGS)
    def check_suspend_complete(self, server_id: str) -> bool:
        """Heat 18 to 27 wait for good after a failed suspend or resume."""
        done = super().check_suspend_complete(server_id)
        if not done:
            self.client_plugin().check_action(server_id, 'suspend')
        return done

    @overrides(features.HANGS)
    def check_resume_complete(self, server_id: str) -> bool:
        done = super().check_resume_complete(server_id)
        if not done:
            self.client_plugin().check_action(server_id, 'resume')
        return done

    def entries_of_1_0_0(self) -> list[journal.Entry]:
        match = {'name': self.physical_resource_name()}
        return [journal.Entry(nova.SERVER.name, '', '', match, sent=1)]

    def objects_in_use(self) -> set[str]:
        ports = (port['id'] for port in self._data_get_ports())
        return {self.resource_id, *ports}

    def requested_networks(self) -> ApiObject | None:
        try:
            with action_context.assuming_nothing():
                networks = self.properties[self.NETWORKS]
        except ValueError:
            return nova.UNKNOWN_NETWORKS
        automatic = self._str_network(networks)
        if not networks or automatic == self.NETWORK_AUTO:
            return None
        networks = [] if automatic else networks
        named = {*self.objects_in_use()} | {
            each.get(key) for each in networks for key in ('network', 'port')
        }
        return {'count': len(networks), 'ids': sorted(filter(None, named))}

    def requested_fields(self) -> ApiObject:
        """A name that no longer leads to an ID agrees with nothing."""
        with action_context.assuming_nothing():
            given = {k: self.properties[k] for k in (self.FLAVOR, self.IMAGE)}
        return {key: {'id': value} for key, value in given.items() if value}

    @overrides(features.CREATE_RECOVERY)
    def handle_snapshot_delete(self, state: tuple[str, str]) -> Any:
        """After a resume or a lost reply, wait for the image that is begun."""
        if state[1] == self.FAILED or not self.resource_id:
            return super().handle_snapshot_delete(state)
        if image_id := final_snapshot.begun_earlier(self, self._images):
            return self._awaiting(image_id)
        if self.resumed and not self._exists():  # so its image was finished
            return self._delete()
        ask = functools.partial(super().handle_snapshot_delete, state)

        send = functools.partial(resend.after_resets, ask, self._find_image)

        try:
            return resend.until_settled(
                send, self._find_image, action_context.LATE_SECONDS
            )
        except nova_errors.NotFound:
            # Heat 18 to 27 fail to delete a server that has gone already.
            with action_context.assuming_nothing():
                if self._exists():
                    raise
            return self._delete()

    def _find_image(self) -> progress.ServerDeleteProgress | None:
        """The image that this delete has begun, if Glance shows one.

        An error counts as no image, at the risk of a second one. Otherwise the
        delete would fail, and Heat deletes a FAILED server with no image.
        """
        with contextlib.suppress(Exception), action_context.without_retries():
            if image_id := final_snapshot.find(self, self._images):
                return self._awaiting(image_id)
        return None

    def _awaiting(self, image_id: str) -> progress.ServerDeleteProgress:
        return progress.ServerDeleteProgress(self.resource_id, image_id, False)

    def _images(self) -> dict[str, bool]:
        """The server's snapshots, each with whether it is being made."""
        filters = {'name': self.physical_resource_name()}
        return {
            image['id']: image['status'] in ('queued', 'saving')
            for image in self.client('glance').images.list(filters=filters)
        }

    @overrides(features.CREATE_RECOVERY)
    def _data_update_ports(
        self, port_id: str, action: str, port_type: str = 'internal_ports'
    ) -> None:
        """A create that runs again is given the same ports."""
        again = (
            action == 'add' and action_context.current().journal is not None
        )
        if not (again and {'id': port_id} in self._data_get_ports(port_type)):
            super()._data_update_ports(port_id, action, port_type)

    @overrides(features.DELETE_CLEANUP)
    def _delete_internal_port(self, port_id: str) -> None:
        try:
            super()._delete_internal_port(port_id)
        except neutron_errors.Forbidden:
            if not assumed.leave_port_with_server(port_id):
                raise

    @overrides(features.DELETE_CLEANUP)
    def _delete_internal_ports(self) -> None:
        try:
            super()._delete_internal_ports()
        except neutron_errors.Forbidden:
            # Heat 18 to 26 delete these first, which Neutron 29 forbids while
            # a server has them.
            if compat.release() >= 27:
                raise

    @overrides(features.DELETE_CLEANUP)
    def check_delete_complete(self, deleting: Any) -> bool:
        """Heat 27 forgets the ports it made if the server has gone already."""
        done = super().check_delete_complete(deleting)
        is_forgotten = not deleting or compat.release() < 27
        if done and is_forgotten and self._data_get_ports():
            super()._delete_internal_ports()
        return done


TYPES = {'OS::Nova::Server': Server}
