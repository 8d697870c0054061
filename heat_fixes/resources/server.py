"""``OS::Nova::Server`` and ``AWS::EC2::Instance``."""

from __future__ import annotations

from typing import Any

from heat.engine.resources.aws.ec2 import instance
from heat.engine.resources.openstack.nova import server
from neutronclient.common import exceptions as neutron_errors

from heat_fixes import compat
from heat_fixes.clients import journal, volumes
from heat_fixes.kinds import neutron, nova
from heat_fixes.resources import base, server_replace, server_update, siblings
from heat_fixes.resources.machines import attach, machine


class Server(
    siblings.AwaitsRouter,
    server_replace.ReplaceMixin,
    server_update.UpdateMixin,
    server.Server,
):
    creates = nova.SERVER, neutron.PORT

    _ports_can_wait = False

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
        self._ports_can_wait = True
        try:
            progress = super()._delete()
        finally:
            self._ports_can_wait = False
        # Heat 27 forgets the ports it made if the server has gone already.
        if not progress and self._data_get_ports():
            self._delete_internal_ports()
        return progress

    def _delete_internal_ports(self) -> None:
        # Heat 18 to 26 delete these first, which Neutron 29 forbids while a
        # server has them.
        try:
            super()._delete_internal_ports()
        except neutron_errors.Forbidden:
            if not self._ports_can_wait:
                raise

    def check_delete_complete(self, progress: Any) -> bool:
        done = super().check_delete_complete(progress)
        if done and compat.release() < 27 and self._data_get_ports():
            self._delete_internal_ports()
        return done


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
