"""Heat's ``cloud_backend``, the one supported seam for its clients."""

import functools
from typing import Any

from heat.engine import clients
from oslo_config import cfg
from oslo_log import log as logging
from oslo_utils import importutils

from heat_fixes import errors
from heat_fixes.clients import cinder, nova, timeouts
from heat_fixes.clients.http import session

LOG = logging.getLogger(__name__)

_PLUGINS: dict[str, Any] = {
    'cinder': cinder.CinderClientPlugin,
    'nova': nova.NovaClientPlugin,
    'swift': timeouts.SwiftClientPlugin,
    'zaqar': timeouts.ZaqarClientPlugin,
}


class Clients(clients.OpenStackClients):
    def __init__(self, context: Any) -> None:
        if not session.Session.install(context):
            _warn_once(session.NOT_ADOPTED)
        super().__init__(context)

    def client_plugin(self, name: str) -> Any:
        plugin = super().client_plugin(name)
        ours = _PLUGINS.get(name)
        if ours and isinstance(plugin, ours.__bases__):
            theirs: Any = type(plugin)
            plugin.__class__ = _extend(theirs, ours)
        return plugin


# Clients over the operator's own backend, if there is one. Heat imports a
# backend by name, so it must be an attribute of a module.
Extended: type = Clients


@functools.cache
def _warn_once(message: str) -> None:
    LOG.warning('heat_fixes: %s', message)


@functools.cache
def _extend(theirs: Any, ours: Any) -> type:
    if issubclass(theirs, ours):
        return theirs
    if issubclass(ours, theirs):
        return ours
    return type(theirs.__name__, (ours, theirs), {})


def install() -> None:
    global Extended
    cfg.CONF.set_default('cloud_backend', f'{__name__}.Clients')
    name = cfg.CONF.cloud_backend
    if name == f'{__name__}.Clients':
        return
    try:
        theirs = importutils.import_class(name)
        if not issubclass(theirs, clients.OpenStackClients):
            raise TypeError('it is of another class')
        Extended = _extend(theirs, Clients)
    except (ImportError, TypeError, ValueError) as error:
        raise errors.BadConfiguration(
            f'heat_fixes cannot extend cloud_backend = {name}, which must '
            'name a subclass of heat.engine.clients.OpenStackClients: '
            f'{str(error).partition(" ([")[0]}'
        ) from error
    cfg.CONF.set_override('cloud_backend', f'{__name__}.Extended')
