"""``OS::Nova::Server`` and ``AWS::EC2::Instance``."""

from __future__ import annotations

import contextlib
from typing import Any

from heat.engine.clients import progress
from heat.engine.resources.aws.ec2 import instance
from heat.engine.resources.openstack.nova import server
from neutronclient.common import exceptions as neutron_errors

from heat_fixes import compat
from heat_fixes.clients import cloud, journal, volumes
from heat_fixes.kinds import neutron, nova
from heat_fixes.kinds.kind import Shown
from heat_fixes.resources import (
    base,
    copies,
    server_replace,
    server_update,
    siblings,
)
from heat_fixes.resources.machines import attach, machine, reconciler


class Server(
    siblings.AwaitsRouter,
    server_replace.ReplaceMixin,
    server_update.UpdateMixin,
    server.Server,
):
    creates = nova.SERVER, neutron.PORT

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

    def resembles(self, shown: Shown) -> bool:
        """Whether another server is on the networks that this one asks for."""
        try:
            networks = self.properties[self.NETWORKS]
        except ValueError:
            return False
        automatic = self._str_network(networks)
        if not networks or automatic == self.NETWORK_AUTO:
            return True
        networks = [] if automatic else networks
        named = {*self.objects_in_use()} | {
            each.get(key) for each in networks for key in ('network', 'port')
        }
        ports = list(cloud.of(self).list(neutron.PORT, device_id=shown['id']))
        is_plugged = shown['status'] not in ('BUILD', 'ERROR')
        return (len(ports) == len(networks) or not is_plugged) and all(
            named & {port['id'], port['network_id']} for port in ports
        )

    def handle_snapshot_delete(self, state: tuple[str, str]) -> Any:
        """A delete that is resumed waits for the image that it had begun."""
        if state[1] == self.FAILED or not self.resource_id:
            return super().handle_snapshot_delete(state)
        if image_id := copies.begun_earlier(self, self._images):
            return progress.ServerDeleteProgress(
                self.resource_id, image_id, False
            )
        if self.resumed and not self._stands():  # so its image was finished
            return self._delete()
        return super().handle_snapshot_delete(state)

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

    def _delete_internal_ports(self) -> None:
        # Heat 18 to 26 delete these first, which Neutron 29 forbids while a
        # server has them.
        with contextlib.suppress(neutron_errors.Forbidden):
            super()._delete_internal_ports()

    def check_delete_complete(self, deleting: Any) -> bool:
        """Heat 27 forgets the ports it made if the server has gone already."""
        done = super().check_delete_complete(deleting)
        is_forgotten = not deleting or compat.release() < 27
        if done and is_forgotten and self._data_get_ports():
            super()._delete_internal_ports()
        return done


class Instance(base.ManagedMixin, instance.Instance):
    creates = nova.SERVER, neutron.PORT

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
            each.after_a_death()
        return creator, attachers

    def _attach_volumes(self, attachers: list[machine.Machine]) -> bool:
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
            super()._port_data_delete()
        return done


TYPES = {'AWS::EC2::Instance': Instance, 'OS::Nova::Server': Server}
