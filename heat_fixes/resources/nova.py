"""Nova's types other than the server."""

from __future__ import annotations

from heat.engine.resources.openstack.nova import keypair, server_group

from heat_fixes.kinds import nova as kinds
from heat_fixes.resources import base

__all__ = ['TYPES', 'KeyPair', 'ServerGroup']


class KeyPair(base.ManagedMixin, keypair.KeyPair):
    creates = (kinds.KEY_PAIR,)


class ServerGroup(base.ManagedMixin, server_group.ServerGroup):
    creates = (kinds.SERVER_GROUP,)


TYPES = {'OS::Nova::KeyPair': KeyPair, 'OS::Nova::ServerGroup': ServerGroup}
