"""Keeps an unreadable version document from ending a delete."""

from collections.abc import Callable

from heat.engine.clients.client_plugin import ClientPlugin

from heat_fixes import action_context


def discover(
    plugin: ClientPlugin, get_version: Callable[[], str], fallback: str
) -> str:
    """Return the microversion from ``get_version``, or else ``fallback``.

    The fallback is an old microversion. It is used, and stored on the client
    plugin, only if the session has made up a 404 for the service's version
    document during a delete. Heat would take that 404 to mean that the
    resource's object has gone, and would never send the object's DELETE.
    """
    with action_context.assumptions_made() as assumptions:
        try:
            return get_version()
        except Exception as error:
            if not (assumptions() and plugin.is_not_found(error)):
                raise
        action_context.withdraw(assumptions())
    plugin.max_microversion = fallback
    return fallback
