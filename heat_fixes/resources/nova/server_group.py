"""The type ``OS::Nova::ServerGroup``."""

from __future__ import annotations

from heat.engine.resources.openstack.nova import server_group

from heat_fixes.kinds import nova as kinds
from heat_fixes.resources.recovery import journaled


class ServerGroup(journaled.JournaledResource, server_group.ServerGroup):
    """The plugin's ``OS::Nova::ServerGroup``."""

    creates = (kinds.SERVER_GROUP,)


TYPES = {'OS::Nova::ServerGroup': ServerGroup}
