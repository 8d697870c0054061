"""Guard: caches the lookups of flavors and images during a stack's create.

Heat 18 to 27 look each up several times for every server, unless the operator
has set up a cache. Heat's check for a Neutron extension is cached as well.

Only a lookup that succeeds is cached. An entry belongs to one operation, and
therefore to one caller. An update uses no cache, because it may be replacing
the very object that has the name.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import cachetools
from heat.engine.clients.os import glance, neutron, nova
from heat.engine.stack import Stack

from heat_fixes.engine import patch

if TYPE_CHECKING:
    from heat.engine.clients.client_plugin import ClientPlugin

# The results of the last minute's lookups.
_results: cachetools.TTLCache[tuple[object, ...], object]
_results = cachetools.TTLCache(maxsize=1024, ttl=60)
# Whether an operation is a create, by its request ID.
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
            _is_create.setdefault(stack.context.request_id, is_create)


@patch.around(nova.NovaClientPlugin, 'find_flavor_by_name_or_id', 'get_flavor')
@patch.around(glance.GlanceClientPlugin, 'find_image_by_name_or_id')
@patch.around(neutron.NeutronClientPlugin, 'has_extension')
def _find_cached(proceed: patch.Proceed, plugin: ClientPlugin) -> object:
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
        with _lock:
            _results[key] = result
    return result
