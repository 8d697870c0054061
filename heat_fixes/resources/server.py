"""``OS::Nova::Server`` and ``AWS::EC2::Instance``."""

from __future__ import annotations

import re
from typing import Any

from heat.engine.resources.aws.ec2 import instance
from heat.engine.resources.openstack.nova import server
from neutronclient.common import exceptions as neutron_errors

from heat_fixes import errors
from heat_fixes.clients import volumes
from heat_fixes.resources import stored
from heat_fixes.resources.machines import attach, machine


class Server(server.Server):
    def handle_create(self) -> str:
        try:
            return super().handle_create()
        except errors.OutcomeUnknown:
            # Only a name that Heat made up proves whose a server is.
            if not self.properties[self.NAME]:
                self.data_set(stored.CREATING, 'true')
            raise

    def _delete(self) -> Any:
        if self.resource_id is None and stored.CREATING in self.data():
            name = self.physical_resource_name()
            with self.client_plugin().ignore_not_found:
                for found in self.client().servers.list(
                    # Nova reads the name as its database's regular expression.
                    search_opts={'name': re.sub(r'[^\w-]', '.', name)}
                ):
                    if found.name == name:
                        self.resource_id_set(found.id)
        progress = super()._delete()
        # Heat 27 forgets the ports it made if the server has gone already.
        if not progress and self._data_get_ports():
            self._delete_internal_ports()
        return progress


class Instance(instance.Instance):
    def handle_create(self) -> tuple[Any, list[attach.Attach]]:
        creator, wanted = super().handle_create()
        api = volumes.VolumeApi(self.stack.clients)
        return creator, [
            attach.Attach(api, each.srv_id, each.vol_id, each.device)
            for each in wanted
        ]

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
