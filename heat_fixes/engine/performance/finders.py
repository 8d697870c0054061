"""Guard: caches lookups during a stack's create.

Heat 18 to 27 look up a flavor and an image several times for every server,
unless the operator has set up a cache. They also list Neutron's extensions,
and confirm the ID of a network or another parent, for each resource.

Only a lookup that succeeds is cached. An entry belongs to one operation, and
therefore to one caller. An update uses no cache, because it may be replacing
the very object that has the name. Nor does a legacy stack: Heat's own tests
count the lookups of such a stack.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import cachetools
from heat.engine.clients.os import glance, neutron, nova, octavia
from heat.engine.stack import Stack

from heat_fixes.engine import patch

if TYPE_CHECKING:
    from heat.engine.clients.client_plugin import ClientPlugin

# The results of the last minute's lookups.
_results: cachetools.TTLCache[tuple[object, ...], object]
_results = cachetools.TTLCache(maxsize=1024, ttl=60)
# Whether an operation is a convergence stack's create, by its request ID.
_is_create: cachetools.TTLCache[str, bool]
_is_create = cachetools.TTLCache(maxsize=1024, ttl=3600)
_lock = threading.Lock()


@patch.around(Stack, '__init__')
def _note_operation(proceed: patch.Proceed, stack: Stack) -> None:
    """Note whether a request is a create, by its first top-level stack.

    Only the first stack counts, because an update loads the existing stack and
    then builds a new one, which looks like that of a create.
    """
    proceed()
    if not stack.owner_id:
        with _lock:
            is_create = stack.state == (stack.CREATE, stack.IN_PROGRESS)
            _is_create.setdefault(
                stack.context.request_id, is_create and stack.convergence
            )


@patch.around(nova.NovaClientPlugin, 'find_flavor_by_name_or_id', 'get_flavor')
@patch.around(glance.GlanceClientPlugin, 'find_image_by_name_or_id')
@patch.around(
    neutron.NeutronClientPlugin,
    '_list_extensions',
    'network_id_from_subnet_id',
)
def _find(proceed: patch.Proceed, plugin: ClientPlugin) -> object:
    """Cache a lookup whose result a stack's create does not change."""
    return _cached(proceed, plugin, may_keep=lambda result: True)


@patch.around(neutron.NeutronClientPlugin, 'find_resourceid_by_name_or_id')
@patch.around(
    octavia.OctaviaClientPlugin,
    'get_l7policy',
    'get_listener',
    'get_loadbalancer',
    'get_pool',
)
def _find_by_id(proceed: patch.Proceed, plugin: ClientPlugin) -> object:
    """Cache a lookup only if it was given the ID that it has found.

    A name is looked up each time, because the stack itself may be making
    another object with that name.
    """
    return _cached(proceed, plugin, lambda result: result in proceed.args)


def _cached(
    proceed: patch.Proceed,
    plugin: ClientPlugin,
    may_keep: Callable[[object], bool],
) -> object:
    """Return a lookup's result, from the cache during a stack's create."""
    request_id = plugin.context.request_id
    with _lock:
        is_create = _is_create.get(request_id)
    if not is_create:
        return proceed()
    _, *arguments = proceed.args  # without the plugin itself
    key = (
        request_id,
        plugin._get_region_name(),
        proceed.func,
        repr((arguments, proceed.keywords)),
    )
    with _lock:
        result = _results.get(key)
    if result is None:
        result = proceed()
        if may_keep(result):
            with _lock:
                _results[key] = result
    return result
