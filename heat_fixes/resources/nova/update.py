"""Updates a server in place: its rebuild, its resize and its networks."""

from __future__ import annotations

import contextlib
import copy
import re
from typing import TYPE_CHECKING, Any

from heat.common import exception
from heat.engine.clients.progress import ServerUpdateProgress
from heat.engine.properties import Properties
from heat.engine.rsrc_defn import ResourceDefinition
from novaclient import exceptions as nova_errors
from oslo_utils import uuidutils

from heat_fixes import features, resource_data
from heat_fixes.resources import ownership
from heat_fixes.resources.nova.handover import Networks
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled

if TYPE_CHECKING:
    from novaclient.v2.servers import NetworkInterface

# The device names of a server's first disk, such as /dev/vda.
_FIRST_DISK = re.compile(r'(/dev/)?(h|s|v|xv)da\d*')


class UpdateMixin(journaled.JournaledResource):
    """Corrects a server's update, and lets a resumed one skip what is done."""

    @overrides(features.UPDATES)
    def handle_update(
        self,
        json_snippet: ResourceDefinition,
        tmpl_diff: ResourceDefinition.Diff,
        prop_diff: dict[str, Any],
    ) -> list[ServerUpdateProgress]:
        """Return Heat's steps for the update, with at most one rebuild.

        Heat plans one rebuild for new user data, and a second for a new image.
        ``_update_user_data_rebuild`` gives the first the new image too.
        """
        steps = super().handle_update(json_snippet, tmpl_diff, prop_diff)
        rebuilds = [step for step in steps if step.handler == 'rebuild']
        if len(rebuilds) > 1:
            steps.remove(rebuilds[1])
        return steps

    def is_object_idle(self) -> bool:
        """Return whether Nova has finished an interrupted update's last step.

        A resize that is waiting for its confirmation is confirmed here.
        """
        server = self.client().servers.get(self.resource_id)
        is_busy = getattr(server, 'OS-EXT-STS:task_state', None)
        if server.status == 'VERIFY_RESIZE' and not is_busy:
            # Nova refuses if it is at work on an earlier confirmation.
            with contextlib.suppress(nova_errors.BadRequest):
                server.confirm_resize()
        return not is_busy and server.status != 'VERIFY_RESIZE'

    @overrides(features.UPDATES, since=22)
    def _update_user_data_rebuild(
        self, after_props: Properties
    ) -> ServerUpdateProgress:
        """Return the step that rebuilds the server with new user data.

        Heat 22 to 27 pass the user data to Nova as the image. A server that
        boots from a volume is refused, because Nova would erase the volume.
        """
        plugin = self.client_plugin()
        image = self.client().servers.get(self.resource_id).image
        if not image or self._boots_from_a_volume():
            feature = 'Rebuilding a server that boots from a volume'
            raise exception.NotSupported(feature=feature)
        user_data = after_props[self.USER_DATA]
        may_be_config_id = (
            self.user_data_software_config() or self.user_data_raw()
        )
        if may_be_config_id and uuidutils.is_uuid_like(user_data):
            user_data = self.get_software_config(user_data)
        rebuild = super()._update_image(after_props)
        if after_props[self.IMAGE] == self.properties[self.IMAGE]:
            # Keep the server's image. By now the name in the template may lead
            # to another image, or to none.
            rebuild.handler_args = self.resource_id, image['id']
        rebuild.handler_kwargs['userdata'] = plugin.build_userdata(
            self.metadata_get(refresh=True) or {},
            user_data,
            instance_user=None,
            user_data_format=after_props[self.USER_DATA_FORMAT],
        )
        return rebuild

    def _boots_from_a_volume(self) -> bool:
        """Return whether a volume is, or may be, the server's first disk.

        An image can map the root disk to a volume, and Nova then still shows
        the image. A volume with no device name may be the first disk.
        """
        attached = self.client().volumes.get_server_volumes(self.resource_id)
        devices = (getattr(volume, 'device', None) for volume in attached)
        return any(not name or _FIRST_DISK.fullmatch(name) for name in devices)

    @overrides(features.RESUME)
    def _update_flavor(
        self, after_props: Properties
    ) -> tuple[ServerUpdateProgress, ...]:
        """Return the steps of a resize, unless a dead engine has resized."""
        if self.resumed:
            current = self.client().servers.get(self.resource_id).flavor
            wanted = self.client().flavors.get(after_props[self.FLAVOR])
            # Nova shows the flavor's ID or its name, by the microversion.
            if wanted.id == current.get('id') or (
                wanted.name == current.get('original_name')
            ):
                return ()
        return super()._update_flavor(after_props)

    @overrides(features.RESUME)
    def _update_image(self, after_props: Properties) -> ServerUpdateProgress:
        """Return a rebuild's step, marked as sent if a dead engine sent it."""
        rebuild = super()._update_image(after_props)
        if self.resumed:
            current = self.client().servers.get(self.resource_id).image or {}
            rebuild.called = current.get('id') == after_props[self.IMAGE]
        return rebuild

    @overrides()
    def calculate_networks(
        self,
        old_nets: Networks | None,
        new_nets: Networks | None,
        ifaces: list[NetworkInterface],
        *args: object,
    ) -> tuple[list[str], Networks]:
        """Return the ports to detach and the interfaces to attach.

        Heat's method does the work, with two corrections to its arguments. It
        is not shown the ports that are about to be deleted, and in a resumed
        update that has no record of its change, it is told of those that are
        attached already. Neither applies with ``allocate_network``, which
        Heat's ``_str_network`` returns.
        """
        if features.is_enabled(features.UPDATES) and not self._str_network(
            new_nets
        ):
            dropped = self._dropped_ports(old_nets, new_nets)
            ifaces = [each for each in ifaces if each.port_id not in dropped]
        if self.resumed and resource_data.NETWORK_CHANGE not in self.data():
            old, new = old_nets or [], new_nets or []
            if not self._str_network([*old, *new]):
                old_nets = [*old, *self._attached_already(old, new, ifaces)]
        return super().calculate_networks(old_nets, new_nets, ifaces, *args)

    def _attached_already(
        self,
        old_networks: Networks,
        new_networks: Networks,
        interfaces: list[NetworkInterface],
    ) -> Networks:
        """Return the new entries of ``networks`` that the server has got."""
        added = list(new_networks)
        for network in old_networks:
            if network in added:
                added.remove(network)
        # Heat's method writes the ID of a matching port into each entry. The
        # old entries are included so that their ports match no added entry.
        matched = copy.deepcopy([*old_networks, *added])
        self.update_networks_matching_iface_port(matched, interfaces)
        port_ids = {interface.port_id for interface in interfaces}
        return [
            network
            for network in matched[len(old_networks) :]
            if network[self.NETWORK_PORT] in port_ids
        ]

    def _dropped_ports(
        self, old_networks: Networks | None, new_networks: Networks | None
    ) -> set[str]:
        """Return the ports whose resources this update deletes or replaces.

        Heat 18 to 27 keep such a port for an entry that names only the port's
        network. The server then loses that network with the port's resource.
        """
        old_ids = self._named_ports(old_networks)
        return {
            port_id
            for port_id in old_ids - self._named_ports(new_networks)
            if ownership.will_be_deleted(self, port_id)
            or any(row.replaced_by for row in ownership.holders(self, port_id))
        }

    def _named_ports(self, networks: Networks | None) -> set[str]:
        ports = (network.get(self.NETWORK_PORT) for network in networks or ())
        return {port_id for port_id in ports if port_id is not None}
