"""``OS::Nova::Server`` and ``AWS::EC2::Instance``."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from heat.engine.clients import progress
from heat.engine.resources.aws.ec2 import instance
from heat.engine.resources.openstack.nova import server
from neutronclient.common import exceptions as neutron_errors
from novaclient import exceptions as nova_errors

from heat_fixes import action_context, compat, errors
from heat_fixes.clients import volumes
from heat_fixes.clients.recovery import journal, resend
from heat_fixes.kinds import neutron, nova
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.resources import (
    final_snapshot,
    reconciler,
    siblings,
    stack_snapshots,
)
from heat_fixes.resources.cinder import attach, volume_reconciler
from heat_fixes.resources.nova import replace, update
from heat_fixes.resources.recovery import journaled


class Server(
    stack_snapshots.StackSnapshotMixin,
    siblings.AwaitsRouter,
    replace.ReplaceMixin,
    update.UpdateMixin,
    server.Server,
):
    creates = nova.SERVER, neutron.PORT
    is_parent = True

    def handle_create(self) -> str:
        if self.resumed and self.resource_id:  # which is the handler's end
            return self.resource_id
        return super().handle_create()

    def _validate_image_flavor(self, image: str, flavor: str) -> None:
        # Set by the kept_values guard. The image may have been deactivated.
        if not {self.IMAGE, self.FLAVOR} <= {
            *getattr(self.properties, '_kept', ())
        }:
            super()._validate_image_flavor(image, flavor)

    def check_suspend_complete(self, server_id: str) -> bool:
        """Heat 18 to 27 wait for good after a failed suspend or resume."""
        done = super().check_suspend_complete(server_id)
        if not done:
            self.client_plugin().check_action(server_id, 'suspend')
        return done

    def check_resume_complete(self, server_id: str) -> bool:
        done = super().check_resume_complete(server_id)
        if not done:
            self.client_plugin().check_action(server_id, 'resume')
        return done

    def _entries_of_1_0_0(self) -> list[journal.Entry]:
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
            return {'count': -1, 'ids': []}  # which no server is on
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

    def handle_snapshot_delete(self, state: tuple[str, str]) -> Any:
        """After a resume or a lost reply, wait for the image that is begun."""
        if state[1] == self.FAILED or not self.resource_id:
            return super().handle_snapshot_delete(state)
        if image_id := final_snapshot.begun_earlier(self, self._images):
            return self._awaiting(image_id)
        if self.resumed and not self._exists():  # so its image was finished
            return self._delete()
        ask = functools.partial(super().handle_snapshot_delete, state)

        def send() -> Any:
            try:
                return ask()
            except errors.ConnectionReset:  # resent at once, as in stock Heat
                return self._find_image() or ask()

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

    def _data_update_ports(
        self, port_id: str, action: str, port_type: str = 'internal_ports'
    ) -> None:
        """A create that runs again is given the same ports."""
        again = action == 'add' and journal.current() is not None
        if not (again and {'id': port_id} in self._data_get_ports(port_type)):
            super()._data_update_ports(port_id, action, port_type)

    def _delete_internal_port(self, port_id: str) -> None:
        try:
            super()._delete_internal_port(port_id)
        except neutron_errors.Forbidden:
            if not _is_left_with_server(port_id):
                raise

    def _delete_internal_ports(self) -> None:
        try:
            super()._delete_internal_ports()
        except neutron_errors.Forbidden:
            # Heat 18 to 26 delete these first, which Neutron 29 forbids while
            # a server has them.
            if compat.release() >= 27:
                raise

    def check_delete_complete(self, deleting: Any) -> bool:
        """Heat 27 forgets the ports it made if the server has gone already."""
        done = super().check_delete_complete(deleting)
        is_forgotten = not deleting or compat.release() < 27
        if done and is_forgotten and self._data_get_ports():
            super()._delete_internal_ports()
        return done


def _is_left_with_server(port_id: str) -> bool:
    """Follow a port up with a server that was assumed gone, and has it."""
    scope = action_context.current()
    urls = [url for url in scope.deletes if url.endswith(port_id)]
    if is_assumed := bool(scope.assumptions and urls):
        scope.assume(urls[0], 'its server is assumed gone, and still has it')
    return is_assumed


class Instance(journaled.JournaledResource, instance.Instance):
    creates = nova.SERVER, neutron.PORT
    is_parent = True

    def objects_in_use(self) -> set[str]:
        return {self.resource_id, self.data().get('port_id', '')}

    def handle_create(self) -> tuple[Any, list[attach.Attach]]:
        creator, wanted = super().handle_create()
        api = volumes.VolumeApi(self.stack.clients)
        attachers = [
            attach.Attach(api, each.srv_id, each.vol_id, each.device)
            for each in wanted
        ]
        for each in attachers if self.resumed else ():
            each.mark_resumed()
        return creator, attachers

    def _attach_volumes(
        self, attachers: list[volume_reconciler.VolumeReconciler]
    ) -> bool:
        """Heat 18 to 27 ignore a 409 here, and then wait for good."""
        return reconciler.poll_in_turn(attachers)

    def _port_data_delete(self) -> None:
        # Heat 18 to 27 delete the port first, which Neutron 29 forbids while
        # a server has it.
        try:
            super()._port_data_delete()
        except neutron_errors.Forbidden:
            if self.action != self.DELETE:
                raise  # an update would forget the port

    def check_delete_complete(self, server_id: str | None) -> bool:
        done = super().check_delete_complete(server_id)
        if done:
            try:
                super()._port_data_delete()
            except neutron_errors.Forbidden:
                if not _is_left_with_server(self.data()['port_id']):
                    raise
        return done


TYPES = {'AWS::EC2::Instance': Instance, 'OS::Nova::Server': Server}
