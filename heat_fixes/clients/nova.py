"""The override of Heat's nova client plugin."""

from __future__ import annotations

import novaclient
from heat.engine.clients.os import nova
from novaclient import api_versions
from oslo_config import cfg

from heat_fixes.clients import microversions


class NovaClientPlugin(nova.NovaClientPlugin):
    def get_max_microversion(self) -> str:
        # 2.20 is the first that detaches from a shelved server.
        version = microversions.discover(
            self, super().get_max_microversion, fallback='2.20'
        )
        if cfg.CONF.max_nova_api_microversion:
            return version
        # Heat 18 to 25 ask for Nova's newest, and novaclient then chokes on
        # what it does not know, such as 2.101's bodyless reply to an attach.
        if api_versions.APIVersion(str(version)) > novaclient.API_MAX_VERSION:
            return novaclient.API_MAX_VERSION.get_string()
        return version
