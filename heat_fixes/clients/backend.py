"""The plugin's ``cloud_backend``, through which it changes Heat's clients.

``cloud_backend`` is Heat's supported way to replace its clients. The option
names a class, of which Heat makes one instance for each request context.
"""

import functools

from heat.common.context import RequestContext
from heat.engine import clients
from heat.engine.clients.client_plugin import ClientPlugin
from oslo_config import cfg
from oslo_log import log as logging
from oslo_utils import importutils

from heat_fixes import errors
from heat_fixes.clients import cinder, nova, timeouts
from heat_fixes.clients.http import session

LOG = logging.getLogger(__name__)

# The classes that extend Heat's client plugins, by the client's name.
_PLUGINS: dict[str, type] = {
    'cinder': cinder.CinderClientPlugin,
    'nova': nova.NovaClientPlugin,
    'swift': timeouts.SwiftClientPlugin,
    'zaqar': timeouts.ZaqarClientPlugin,
}


class Clients(clients.OpenStackClients):
    """Heat's clients for one request context, on the plugin's session."""

    def __init__(self, context: RequestContext) -> None:
        if not session.Session.install(context):
            _warn_once(session.NOT_INSTALLED)
        super().__init__(context)

    def client_plugin(self, name: str) -> ClientPlugin:
        """Return Heat's client plugin of this name, with our overrides.

        The object keeps the behaviour of its own class, which may be one that
        the operator has registered. It is left as it is if that class does not
        derive from the class that we override.
        """
        plugin = super().client_plugin(name)
        our_class = _PLUGINS.get(name)
        if our_class and isinstance(plugin, our_class.__bases__):
            their_class: type = type(plugin)
            plugin.__class__ = _extend(their_class, our_class)
        return plugin


# Clients combined with the operator's own backend, if heat.conf names one.
# Heat imports a backend by name, so the class must be a module's attribute.
Extended: type = Clients


@functools.cache
def _warn_once(message: str) -> None:
    LOG.warning('heat_fixes: %s', message)


@functools.cache
def _extend(their_class: type, our_class: type) -> type:
    """Return a class that has the behaviour of both classes."""
    if issubclass(their_class, our_class):
        return their_class
    if issubclass(our_class, their_class):
        return our_class
    return type(their_class.__name__, (our_class, their_class), {})


def install() -> None:
    """Make Heat use ``Clients``, on top of any backend that heat.conf names.

    Raise BadConfiguration if that backend cannot be imported or extended.
    """
    global Extended
    cfg.CONF.set_default('cloud_backend', f'{__name__}.Clients')
    name = cfg.CONF.cloud_backend
    if name == f'{__name__}.Clients':
        return
    try:
        their_class = importutils.import_class(name)
        if not issubclass(their_class, clients.OpenStackClients):
            raise TypeError('it is of another class')
        Extended = _extend(their_class, Clients)
    except (ImportError, TypeError, ValueError) as error:
        # import_class ends its message with a traceback, as " ([...])".
        reason = str(error).partition(' ([')[0]
        raise errors.BadConfiguration(
            f'heat_fixes cannot extend cloud_backend = {name}, which must '
            'name a subclass of heat.engine.clients.OpenStackClients: '
            f'{reason}'
        ) from error
    cfg.CONF.set_override('cloud_backend', f'{__name__}.Extended')
