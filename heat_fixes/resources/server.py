"""``OS::Nova::Server`` and ``AWS::EC2::Instance``."""

from __future__ import annotations

import copy
from typing import Any

from heat.engine.resources.aws.ec2 import instance
from heat.engine.resources.openstack.nova import server
from neutronclient.common import exceptions as neutron_errors

from heat_fixes.clients import journal, volumes
from heat_fixes.kinds import neutron, nova
from heat_fixes.resources import base
from heat_fixes.resources.machines import attach, machine


class Server(base.ManagedMixin, server.Server):
    creates = nova.SERVER, neutron.PORT

    def handle_create(self) -> str:
        if self.resumed and self.resource_id:  # which is the handler's end
            return self.resource_id
        return super().handle_create()

    def _come_to_rest(self) -> bool:
        shown = self.client().servers.get(self.resource_id)
        busy = getattr(shown, 'OS-EXT-STS:task_state', None)
        if shown.status == 'VERIFY_RESIZE' and not busy:
            shown.confirm_resize()
        return not busy and shown.status != 'VERIFY_RESIZE'

    def _update_flavor(self, after_props: Any) -> Any:
        if self.resumed:
            has = self.client().servers.get(self.resource_id).flavor
            wanted = self.client().flavors.get(after_props[self.FLAVOR])
            if wanted.id == has.get('id') or (
                wanted.name == has.get('original_name')
            ):
                return ()
        return super()._update_flavor(after_props)

    def _update_image(self, after_props: Any) -> Any:
        rebuild = super()._update_image(after_props)
        if self.resumed:
            has = self.client().servers.get(self.resource_id).image or {}
            rebuild.called = has.get('id') == after_props[self.IMAGE]
        return rebuild

    def calculate_networks(
        self, old_nets: Any, new_nets: Any, ifaces: Any, *args: Any
    ) -> Any:
        """What the dead engine has attached counts among the old."""
        if self.resumed and not self._str_network(
            [*(old_nets or ()), *(new_nets or ())]
        ):
            old_nets = list(old_nets or ())
            added = list(new_nets or ())
            for each in old_nets:
                if each in added:
                    added.remove(each)
            both = copy.deepcopy([*old_nets, *added])
            self.update_networks_matching_iface_port(both, ifaces)
            attached = {each.port_id for each in ifaces}
            old_nets += [
                each
                for each in both[len(old_nets) :]
                if each[self.NETWORK_PORT] in attached
            ]
        return super().calculate_networks(old_nets, new_nets, ifaces, *args)

    def _entries_of_1_0_0(self) -> list[journal.Entry]:
        match = {'name': self.physical_resource_name()}
        return [journal.Entry(nova.SERVER.name, '', '', match, sent=1)]

    def _in_use(self) -> set[str]:
        ports = (port['id'] for port in self._data_get_ports())
        return {self.resource_id, *ports}

    def _data_update_ports(
        self, port_id: str, action: str, port_type: str = 'internal_ports'
    ) -> None:
        """A create that runs again is given the same ports."""
        again = action == 'add' and journal.current() is not None
        if not (again and {'id': port_id} in self._data_get_ports(port_type)):
            super()._data_update_ports(port_id, action, port_type)

    def _delete(self) -> Any:
        progress = super()._delete()
        # Heat 27 forgets the ports it made if the server has gone already.
        if not progress and self._data_get_ports():
            self._delete_internal_ports()
        return progress


class Instance(base.ManagedMixin, instance.Instance):
    creates = nova.SERVER, neutron.PORT

    def _in_use(self) -> set[str]:
        return {self.resource_id, self.data().get('port_id')}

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
        return machine.poll_in_turn(attachers)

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
